#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "media/image.h"

namespace parley::media {

// Scales with a Lanczos filter, in short steps. It rounds as Pillow does, with which vision models
// are trained: across and then down, each time to bytes. Not thread-safe.
class ImageResizer {
 public:
  // The image must outlive the resizer.
  ImageResizer(const Image& from, ImageSize size);

  // Does one step. False once the image is complete.
  bool Advance();
  Image Take() { return std::move(to_); }

 private:
  // The filter taps of one output pixel, with fixed-point weights.
  struct Taps {
    int first = 0;
    std::vector<int32_t> weights;
  };

  static std::vector<Taps> MakeTaps(int from, int to);
  void ScaleAcross(int y);
  void ScaleDown(int y);

  const Image& from_;
  Image between_;
  Image to_;
  const std::vector<Taps> across_, down_;
  int rows_across_ = 0;
  int rows_down_ = 0;
};

}  // namespace parley::media

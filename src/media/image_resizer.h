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
  // The image must outlive it.
  ImageResizer(const Image& from, ImageSize size);

  // False once it has ended.
  bool Advance();
  Image Take() { return std::move(to_); }

 private:
  // The pixels that make one new pixel, with weights in fixed point.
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

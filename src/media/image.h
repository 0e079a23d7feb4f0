#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace parley::media {

struct ImageSize {
  bool operator==(const ImageSize&) const = default;

  int width = 0;
  int height = 0;
};

// Rows of red, green and blue bytes.
class Image {
 public:
  static constexpr int kChannels = 3;

  Image() = default;
  // Leaves the pixels uninitialized.
  explicit Image(ImageSize size)
      : size_(size), bytes_(std::make_unique_for_overwrite<uint8_t[]>(row_bytes() * size.height)) {}

  ImageSize size() const { return size_; }
  size_t row_bytes() const { return size_t{kChannels} * size_.width; }
  uint8_t* Row(int y) { return bytes_.get() + y * row_bytes(); }
  const uint8_t* Row(int y) const { return bytes_.get() + y * row_bytes(); }

 private:
  ImageSize size_;
  std::unique_ptr<uint8_t[]> bytes_;
};

}  // namespace parley::media

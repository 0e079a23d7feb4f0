// What ImageReader needs of a decoding library.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "media/image.h"

namespace parley::media {

// A step decodes about this many, which takes a few milliseconds.
inline constexpr int kPixelsInStep = 1 << 17;

// Pixels of one stored row: those at x, x + stride and so on, to the row's end.
struct PixelRun {
  const uint8_t* rgba = nullptr;
  int y = 0;
  int x = 0;
  int stride = 1;
};

class ImageDecoder {
 public:
  using Sink = absl::FunctionRef<void(const PixelRun&)>;

  virtual ~ImageDecoder() = default;

  // Sets what follows. It takes no memory that grows with the image.
  virtual absl::Status ReadHeader() = 0;
  // Gives some more pixels, or none. True once all are given.
  virtual absl::StatusOr<bool> Decode(Sink sink) = 0;

  ImageSize stored_size;
  int orientation = 1;
};

// A decoder refers to its file.
std::unique_ptr<ImageDecoder> NewPngDecoder(std::string_view file);
std::unique_ptr<ImageDecoder> NewJpegDecoder(std::string_view file);
std::unique_ptr<ImageDecoder> NewWebpDecoder(std::string_view file);

// From 1 to 8. It is 1, which is upright, for data that has none or is damaged.
int ExifOrientation(std::string_view exif);

absl::Status DamagedImage(std::string_view format, std::string_view why);

// libpng and libjpeg leave a failed call by a long jump.
class ErrorJump {
 public:
  // `calls` must have no local variable with a destructor.
  absl::Status Guard(std::string_view format, absl::FunctionRef<void()> calls);
  [[noreturn]] void Fail(const char* why);

 private:
  std::jmp_buf target_{};
  std::string why_;
};

}  // namespace parley::media

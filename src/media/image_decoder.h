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

// Pixels decoded in one step, which then takes a few milliseconds.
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

  // Fills in the members below. Takes no memory that grows with the image.
  virtual absl::Status ReadHeader() = 0;
  // Decodes one step, which may give no pixels. True once the image is complete.
  virtual absl::StatusOr<bool> Decode(Sink sink) = 0;

  ImageSize stored_size;
  int orientation = 1;
};

// The file must outlive its decoder.
std::unique_ptr<ImageDecoder> NewPngDecoder(std::string_view file);
std::unique_ptr<ImageDecoder> NewJpegDecoder(std::string_view file);
std::unique_ptr<ImageDecoder> NewWebpDecoder(std::string_view file);

// The EXIF orientation, from 1 to 8. 1 (upright) if the tag is missing or damaged.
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

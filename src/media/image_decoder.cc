#include "media/image_decoder.h"

#include "absl/strings/strip.h"
#include "base/errors.h"

namespace parley::media {

// EXIF data is a TIFF file, whose first directory has entries of 12 bytes.
int ExifOrientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  exif = absl::StripPrefix(exif, std::string_view("Exif\0\0", 6));
  const bool little_endian = exif.starts_with("II");
  if (!little_endian && !exif.starts_with("MM")) return 1;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[at + (little_endian ? bytes - 1 - i : i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t value = number(entry + 8, 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

absl::Status DamagedImage(std::string_view format, std::string_view why) {
  return Invalid("it cannot be decoded as ", format, " (", why, "); send a whole, undamaged file");
}

absl::Status ErrorJump::Guard(std::string_view format, absl::FunctionRef<void()> calls) {
  if (setjmp(target_) != 0) return DamagedImage(format, why_);
  calls();
  return absl::OkStatus();
}

void ErrorJump::Fail(const char* why) {
  why_ = why;
  std::longjmp(target_, 1);
}

}  // namespace parley::media

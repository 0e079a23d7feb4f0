#include "media/image_reader.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"

namespace parley::media {
namespace {

// The stored image is first mirrored, and then its rows may become columns.
struct Turn {
  bool mirror_x, mirror_y, transpose;
};

// By EXIF orientation, from 1.
constexpr std::array<Turn, 8> kTurns = {{{false, false, false},
                                         {true, false, false},
                                         {true, true, false},
                                         {false, true, false},
                                         {false, false, true},
                                         {false, true, true},
                                         {true, true, true},
                                         {true, false, true}}};

std::unique_ptr<ImageDecoder> DecoderFor(std::string_view file) {
  if (file.starts_with("\x89PNG")) return NewPngDecoder(file);
  if (file.starts_with("\xFF\xD8\xFF")) return NewJpegDecoder(file);
  if (file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP") {
    return NewWebpDecoder(file);
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<ImageReader> ImageReader::Open(std::string_view file, int64_t max_pixels) {
  if (file.empty()) return absl::InvalidArgumentError("it is empty");
  std::unique_ptr<ImageDecoder> decoder = DecoderFor(file);
  if (decoder == nullptr) {
    return absl::InvalidArgumentError("it is no PNG, JPEG or WebP file; convert it to one");
  }
  PARLEY_RETURN_IF_ERROR(decoder->ReadHeader());
  const auto [width, height] = decoder->stored_size;
  if (int64_t{width} * height > max_pixels || std::max(width, height) > kMaxSide) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it has %d by %d pixels, but the limits are %d in all (max_image_pixels) and %d a side; "
        "scale it down",
        width, height, max_pixels, kMaxSide));
  }
  return ImageReader(std::move(decoder));
}

ImageSize ImageReader::size() const {
  const ImageSize stored = decoder_->stored_size;
  return kTurns[decoder_->orientation - 1].transpose ? ImageSize{stored.height, stored.width}
                                                     : stored;
}

absl::Status ImageReader::Advance() {
  if (image_.size() != size()) image_ = Image(size());
  PARLEY_ASSIGN_OR_RETURN(ended_, decoder_->Decode([this](const PixelRun& run) { Put(run); }));
  return absl::OkStatus();
}

absl::Status ImageReader::Skip() {
  PARLEY_ASSIGN_OR_RETURN(ended_, decoder_->Decode([](const PixelRun&) {}));
  return absl::OkStatus();
}

void ImageReader::Put(const PixelRun& run) {
  const Turn turn = kTurns[decoder_->orientation - 1];
  const auto [width, height] = decoder_->stored_size;
  const int y = turn.mirror_y ? height - 1 - run.y : run.y;
  uint8_t* const line = turn.transpose ? image_.Row(0) + y * Image::kChannels : image_.Row(y);
  const size_t pitch = turn.transpose ? image_.row_bytes() : Image::kChannels;
  const uint8_t* in = run.rgba;
  for (int x = run.x; x < width; x += run.stride, in += 4) {
    uint8_t* out = line + (turn.mirror_x ? width - 1 - x : x) * pitch;
    for (int c = 0; c < Image::kChannels; ++c) out[c] = 255 - ((255 - in[c]) * in[3] + 127) / 255;
  }
}

}  // namespace parley::media

// Decodes a PNG, JPEG or WebP file in short steps.
//
//   PARLEY_ASSIGN_OR_RETURN(ImageReader reader, ImageReader::Open(file, max_pixels));
//   while (!reader.ended()) PARLEY_RETURN_IF_ERROR(reader.Advance());
//   Image image = reader.Take();
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "media/image.h"
#include "media/image_decoder.h"

namespace parley::media {

// The image comes upright, as its EXIF orientation says, and on white where it is transparent.
// Colour profiles are ignored. Errors speak of the file as "it". Not thread-safe.
class ImageReader {
 public:
  static constexpr int kMaxSide = 65500;  // which is also libjpeg's

  // Reads only the header. The file must outlive the reader.
  static absl::StatusOr<ImageReader> Open(std::string_view file, int64_t max_pixels);

  ImageSize size() const;

  // No call may follow a failure.
  absl::Status Advance();
  // Instead of Advance: decodes and validates a step, but discards the pixels.
  absl::Status Skip();
  bool ended() const { return ended_; }
  Image Take() { return std::move(image_); }

 private:
  explicit ImageReader(std::unique_ptr<ImageDecoder> decoder) : decoder_(std::move(decoder)) {}

  void Put(const PixelRun& run);

  std::unique_ptr<ImageDecoder> decoder_;
  Image image_;
  bool ended_ = false;
};

}  // namespace parley::media

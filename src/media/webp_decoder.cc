#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <new>

#include "media/image_decoder.h"

namespace parley::media {
namespace {

class WebpDecoder final : public ImageDecoder {
 public:
  explicit WebpDecoder(std::string_view file)
      : file_{reinterpret_cast<const uint8_t*>(file.data()), file.size()} {}
  ~WebpDecoder() override { WebPIDelete(decoder_); }

  absl::Status ReadHeader() override {
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(file_.bytes, file_.size, &features) != VP8_STATUS_OK) {
      return DamagedImage("WebP", "its header is wrong");
    }
    if (features.has_animation != 0) {
      return absl::InvalidArgumentError("it is an animation; send single frames");
    }
    stored_size = {features.width, features.height};
    const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&file_),
                                                                      WebPDemuxDelete);
    if (chunks == nullptr) return DamagedImage("WebP", "it is cut off, or its chunks are wrong");
    if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
      orientation =
          ExifOrientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
      WebPDemuxReleaseChunkIterator(&exif);
    }
    return absl::OkStatus();
  }

  // libwebp decodes all that it has been given, so it gets the file in slices.
  absl::StatusOr<bool> Decode(Sink sink) override {
    const auto [width, height] = stored_size;
    if (decoder_ == nullptr) decoder_ = WebPINewRGB(MODE_RGBA, nullptr, 0, 0);
    if (decoder_ == nullptr) throw std::bad_alloc();
    if (!decoded_) {
      const size_t share = file_.size * kPixelsInStep / (size_t{1} * width * height);
      given_ = std::min(given_ + share + 1, file_.size);
      const VP8StatusCode code = WebPIUpdate(decoder_, file_.bytes, given_);
      if (code == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
      decoded_ = code == VP8_STATUS_OK;
      if (decoded_ || (code == VP8_STATUS_SUSPENDED && given_ < file_.size)) return false;
      return DamagedImage("WebP", "its pixels are damaged");
    }
    int stride = 0;
    const uint8_t* rows = WebPIDecGetRGB(decoder_, nullptr, nullptr, nullptr, &stride);
    if (rows == nullptr) return DamagedImage("WebP", "it has no pixels");
    for (int pixels = 0; pixels < kPixelsInStep && y_ < height; pixels += width, ++y_) {
      sink({.rgba = rows + size_t{1} * y_ * stride, .y = y_});
    }
    return y_ == height;
  }

 private:
  const WebPData file_;
  WebPIDecoder* decoder_ = nullptr;
  size_t given_ = 0;
  bool decoded_ = false;
  int y_ = 0;
};

}  // namespace

std::unique_ptr<ImageDecoder> NewWebpDecoder(std::string_view file) {
  return std::make_unique<WebpDecoder>(file);
}

}  // namespace parley::media

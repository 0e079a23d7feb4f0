#include <array>
#include <cstdio>
#include <vector>

#include "base/status_macros.h"
#include "media/image_decoder.h"

// clang-format off: each needs what comes before it.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace parley::media {
namespace {

// Encoders write about ten scans. Each covers the whole image, however few bytes it has.
constexpr int kMaxScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;

class JpegDecoder final : public ImageDecoder {
 public:
  explicit JpegDecoder(std::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    jpeg_.client_data = this;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  absl::Status ReadHeader() override {
    PARLEY_RETURN_IF_ERROR(jump_.Guard("JPEG", [this] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file_.data()), file_.size());
      jpeg_set_marker_processor(&jpeg_, kExifMarker, OnExifMarker);
      jpeg_read_header(&jpeg_, TRUE);
    }));
    stored_size = {static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)};
    orientation = ExifOrientation(exif_);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Decode(Sink sink) override {
    row_.resize(size_t{4} * stored_size.width);
    PARLEY_RETURN_IF_ERROR(jump_.Guard("JPEG", [&] {
      if (stage_ == Stage::kStart) Start();
      if (stage_ == Stage::kScans) ReadScans();
      if (stage_ == Stage::kRows) ReadRows(sink);
    }));
    return stage_ == Stage::kRows && jpeg_.output_scanline == jpeg_.output_height;
  }

 private:
  enum class Stage { kStart, kScans, kRows };

  static void OnError(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> why{};
    jpeg->err->format_message(jpeg, why.data());
    static_cast<JpegDecoder*>(jpeg->client_data)->jump_.Fail(why.data());
  }

  // After these warnings, libjpeg would make up the missing pixels.
  static void OnMessage(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    const auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    const bool may_lack_end = self.stage_ != Stage::kScans && self.jpeg_.arith_code == FALSE;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
        code == JWRN_MUST_RESYNC || (code == JWRN_JPEG_EOF && !may_lack_end)) {
      OnError(jpeg);
    }
  }

  // jpeg_save_markers would copy every marker, and there may be any number.
  static boolean OnExifMarker(j_decompress_ptr jpeg) {
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    const uint8_t* next = jpeg->src->next_input_byte;
    const size_t size = jpeg->src->bytes_in_buffer < 2 ? 0 : next[0] * 256 + next[1];
    if (size < 2 || size > jpeg->src->bytes_in_buffer) self.jump_.Fail("a marker is cut off");
    const std::string_view data(reinterpret_cast<const char*>(next) + 2, size - 2);
    if (self.exif_.empty() && data.starts_with("Exif")) self.exif_ = data;
    jpeg->src->skip_input_data(jpeg, static_cast<int64_t>(size));
    return TRUE;
  }

  void Start() {
    jpeg_.out_color_space = jpeg_.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBA;
    // Otherwise the next call would read all scans at once.
    jpeg_.buffered_image = jpeg_has_multiple_scans(&jpeg_);
    jpeg_start_decompress(&jpeg_);
    stage_ = jpeg_.buffered_image != FALSE ? Stage::kScans : Stage::kRows;
  }

  void ReadScans() {
    for (int pixels = 0; pixels < kPixelsInStep; pixels += DCTSIZE * stored_size.width) {
      if (jpeg_consume_input(&jpeg_) == JPEG_REACHED_EOI) {
        jpeg_start_output(&jpeg_, jpeg_.input_scan_number);
        stage_ = Stage::kRows;
        return;
      }
      if (jpeg_.input_scan_number > kMaxScans) jump_.Fail("it has more than 100 scans");
    }
  }

  void ReadRows(Sink sink) {
    for (int pixels = 0; pixels < kPixelsInStep && jpeg_.output_scanline < jpeg_.output_height;
         pixels += stored_size.width) {
      const auto y = static_cast<int>(jpeg_.output_scanline);
      JSAMPROW row = row_.data();
      if (jpeg_read_scanlines(&jpeg_, &row, 1) != 1) jump_.Fail("it is cut off");
      if (jpeg_.out_color_space == JCS_CMYK) ConvertCmykToRgba();
      sink({.rgba = row, .y = y});
    }
  }

  // CMYK is stored inverted, as Adobe's programs write them.
  void ConvertCmykToRgba() {
    for (size_t i = 0; i < row_.size(); i += 4) {
      for (size_t c = i; c < i + 3; ++c) row_[c] = (row_[c] * row_[i + 3] + 127) / 255;
      row_[i + 3] = 255;
    }
  }

  const std::string_view file_;
  std::string_view exif_;
  ErrorJump jump_;
  jpeg_error_mgr errors_{};
  jpeg_decompress_struct jpeg_{};
  Stage stage_ = Stage::kStart;
  std::vector<uint8_t> row_;
};

}  // namespace

std::unique_ptr<ImageDecoder> NewJpegDecoder(std::string_view file) {
  return std::make_unique<JpegDecoder>(file);
}

}  // namespace parley::media

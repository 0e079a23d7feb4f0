#include <png.h>

#include <new>
#include <vector>

#include "base/status_macros.h"
#include "media/image_decoder.h"

namespace parley::media {
namespace {

// Bytes that a row may consume beyond its pixels. libpng reads 8 KiB at a time.
constexpr size_t kSpareBytes = 32 << 10;

// The EXIF chunk may follow the pixels, where libpng would find it too late.
std::string_view FindExif(std::string_view file) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;  // a length, a name, and after the data a checksum
  for (size_t at = kSignatureBytes; at + kFrameBytes <= file.size();) {
    const size_t size = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, size);
    at += kFrameBytes + size;
  }
  return {};
}

class PngDecoder final : public ImageDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &jump_, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status ReadHeader() override {
    if (info_ == nullptr) throw std::bad_alloc();
    orientation = ExifOrientation(FindExif(unread_));
    return jump_.Guard("PNG", [this] {
      png_set_read_fn(png_, this, Read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ImageReader has its own
      // Texts and colour profiles are compressed, and would be expanded for nothing.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
      stored_size = {static_cast<int>(png_get_image_width(png_, info_)),
                     static_cast<int>(png_get_image_height(png_, info_))};
    });
  }

  absl::StatusOr<bool> Decode(Sink sink) override {
    if (row_.empty()) PARLEY_RETURN_IF_ERROR(Start());
    PARLEY_RETURN_IF_ERROR(jump_.Guard("PNG", [&] {
      for (int pixels = 0; pixels < kPixelsInStep && passes_left_ > 0;) {
        if (run_.y >= stored_size.height || run_.x >= stored_size.width) {
          if (--passes_left_ > 0) BeginPass(PNG_INTERLACE_ADAM7_PASSES - passes_left_);
          continue;
        }
        // With the last row, libpng expands all surplus data in one call.
        allowed_bytes_ = 3 * row_.size() + kSpareBytes;
        png_read_row(png_, row_.data(), nullptr);
        sink(run_);
        run_.y += row_stride_;
        pixels += stored_size.width;
      }
    }));
    return passes_left_ == 0;
  }

 private:
  static void OnError(png_structp png, const char* why) {
    static_cast<ErrorJump*>(png_get_error_ptr(png))->Fail(why);
  }
  static void OnWarning(png_structp, const char*) {}
  static void Read(png_structp png, png_bytep out, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.unread_.size()) png_error(png, "it is cut off");
    if (count > self.allowed_bytes_) png_error(png, "it has far more data than pixels");
    self.allowed_bytes_ -= count;
    self.unread_.remove_prefix(self.unread_.copy(reinterpret_cast<char*>(out), count));
  }

  absl::Status Start() {
    row_.resize(size_t{4} * stored_size.width);
    run_.rgba = row_.data();
    if (png_get_interlace_type(png_, info_) == PNG_INTERLACE_ADAM7) {
      passes_left_ = PNG_INTERLACE_ADAM7_PASSES;
      BeginPass(0);
    }
    return jump_.Guard("PNG", [this] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 255, PNG_FILLER_AFTER);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != row_.size()) png_error(png_, "unknown kind of pixel");
    });
  }

  // Each pass of an interlaced file is a small image, of pixels on a grid.
  void BeginPass(int pass) {
    run_ = {row_.data(), PNG_PASS_START_ROW(pass), PNG_PASS_START_COL(pass),
            PNG_PASS_COL_OFFSET(pass)};
    row_stride_ = PNG_PASS_ROW_OFFSET(pass);
  }

  std::string_view unread_;
  size_t allowed_bytes_ = unread_.size();
  ErrorJump jump_;
  png_structp png_;
  png_infop info_;
  std::vector<uint8_t> row_;
  PixelRun run_;  // the next to decode
  int row_stride_ = 1;
  int passes_left_ = 1;
};

}  // namespace

std::unique_ptr<ImageDecoder> NewPngDecoder(std::string_view file) {
  return std::make_unique<PngDecoder>(file);
}

}  // namespace parley::media

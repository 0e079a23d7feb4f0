#include "media/image_reader.h"

#include <zlib.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status_macros.h"
#include "support/random.h"
#include "support/status.h"

// It needs <cstdio> before it.
#include <jpeglib.h>

namespace parley::media {
namespace {

using test::Fails;
using test::Must;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr int64_t kMaxPixels = 1 << 20;

std::string File(const std::string& name) {
  return Must(ReadFile("tests/media/images/" + name, 1 << 20));
}

absl::StatusOr<Image> Decode(std::string_view file) {
  PARLEY_ASSIGN_OR_RETURN(ImageReader reader, ImageReader::Open(file, kMaxPixels));
  while (!reader.ended()) PARLEY_RETURN_IF_ERROR(reader.Advance());
  return reader.Take();
}

absl::Status Check(std::string_view file) {
  PARLEY_ASSIGN_OR_RETURN(ImageReader reader, ImageReader::Open(file, kMaxPixels));
  while (!reader.ended()) PARLEY_RETURN_IF_ERROR(reader.Skip());
  return absl::OkStatus();
}

struct Expected {
  std::string name;
  ImageSize size;
  uint32_t crc = 0;
};

// From make_images.py.
std::vector<Expected> AllFiles() {
  std::vector<Expected> all;
  std::ifstream list("tests/media/images/pixels.txt");
  for (Expected each; list >> each.name >> each.size.width >> each.size.height >> each.crc;) {
    all.push_back(each);
  }
  EXPECT_GT(all.size(), 20);
  return all;
}

TEST(ImageReader, GivesThePixelsThatTransformersReads) {
  for (const auto& [name, size, crc] : AllFiles()) {
    const Image image = Must(Decode(File(name)));
    ASSERT_EQ(image.size(), size) << name;
    EXPECT_EQ(crc32(0, image.Row(0), image.row_bytes() * size.height), crc) << name;
  }
}

TEST(ImageReader, RefusesTooManyPixelsByTheHeader) {
  for (const char* name : {"large.png", "large.jpg", "large.webp"}) {
    const std::string file = File(name);
    EXPECT_TRUE(ImageReader::Open(file, 700 * 450).ok());
    EXPECT_THAT(ImageReader::Open(file, 700 * 450 - 1), Fails(kInvalid, "700 by 450"));
  }
  std::string huge = File("grey.jpg");
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_THAT(ImageReader::Open(huge, kMaxPixels), Fails(kInvalid, "61441 by 61441"));
}

TEST(ImageReader, RefusesOtherAndCutOffFiles) {
  EXPECT_THAT(Decode(""), Fails(kInvalid, "empty"));
  EXPECT_THAT(Decode("GIF89a"), Fails(kInvalid, "PNG, JPEG or WebP"));
  for (const Expected& each : AllFiles()) {
    const std::string file = File(each.name);
    for (const size_t kept : {size_t{13}, file.size() / 2, file.size() - 30}) {
      EXPECT_THAT(Check(file.substr(0, kept)), Fails(kInvalid, "cannot be decoded"))
          << each.name << " with " << kept << " bytes";
    }
  }
}

// Pillow, which writes the other files, has no arithmetic coding.
std::string NoiseAsJpeg(bool arithmetic) {
  constexpr int kSide = 64;
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  size_t size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = jpeg.image_height = kSide;
  jpeg.input_components = 1;
  jpeg.in_color_space = JCS_GRAYSCALE;
  jpeg_set_defaults(&jpeg);
  jpeg.arith_code = arithmetic ? TRUE : FALSE;
  jpeg_start_compress(&jpeg, TRUE);
  test::Random random(1);
  for (std::vector<JSAMPLE> row(kSide); jpeg.next_scanline < kSide;) {
    for (JSAMPLE& pixel : row) pixel = random.Int(0, 255);
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&jpeg, &start, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

// An arithmetic decoder takes missing data for zeros, so only the lack of an end shows the cut.
TEST(ImageReader, RefusesACutOffArithmeticJpeg) {
  const std::string file = NoiseAsJpeg(true);
  const Image image = Must(Decode(file));
  const Image plain = Must(Decode(NoiseAsJpeg(false)));
  ASSERT_EQ(image.size(), plain.size());
  EXPECT_TRUE(std::equal(image.Row(0), image.Row(0) + image.row_bytes() * image.size().height,
                         plain.Row(0)));
  EXPECT_THAT(Check(file.substr(0, file.size() / 2)), Fails(kInvalid, "cannot be decoded"));
}

TEST(ImageReader, FindsAPngsOrientationAfterItsPixels) {
  std::string file = File("turned.png");
  const Image upright = Must(Decode(file));
  const size_t start = file.find("eXIf") - 4;
  const std::string chunk = file.substr(start, 12 + static_cast<uint8_t>(file[start + 3]));
  file.erase(start, chunk.size());
  EXPECT_NE(Must(Decode(file)).size(), upright.size());
  file.insert(file.find("IEND") - 4, chunk);
  EXPECT_EQ(Must(Decode(file)).size(), upright.size());
}

TEST(ImageReader, RefusesAPngWithFarMoreDataThanPixels) {
  const auto big_endian = [](uint32_t n) {
    return std::string{char(n >> 24), char(n >> 16), char(n >> 8), char(n)};
  };
  // Stored zeros are rows of black with no filter.
  const auto with_zeros = [&](size_t count) {
    const std::vector<Bytef> zeros(count);
    uLongf size = compressBound(count);
    std::vector<Bytef> chunk{'I', 'D', 'A', 'T'};
    chunk.resize(4 + size);
    compress2(&chunk[4], &size, zeros.data(), count, Z_NO_COMPRESSION);
    std::string file = File("grey.png");
    file.resize(file.find("IDAT") - 4);
    return file + big_endian(size) + std::string(chunk.begin(), chunk.begin() + 4 + size) +
           big_endian(crc32(0, chunk.data(), 4 + size));
  };
  const ImageSize size = Must(Decode(File("grey.png"))).size();
  const size_t pixel_bytes = size_t{1} * (size.width + 1) * size.height;
  EXPECT_EQ(Check(with_zeros(pixel_bytes + 100)), absl::OkStatus());
  EXPECT_THAT(Check(with_zeros(pixel_bytes + 100000)), Fails(kInvalid, "more data than pixels"));
}

TEST(ImageReader, ARandomlyDamagedFileThatPassesTheCheckCanBeDecoded) {
  test::Random random(1);
  int refused = 0;
  int passed = 0;
  for (const Expected& each : AllFiles()) {
    for (int i = 0; i < (each.size.width > 100 ? 4 : 60); ++i) {
      std::string file = File(each.name);
      for (int changes = random.Int(1, 4); changes > 0; --changes) {
        file[random.Int(0, file.size() - 1)] = static_cast<char>(random.Int(0, 255));
      }
      const absl::Status checked = Check(file);
      EXPECT_EQ(Decode(file).status(), checked) << each.name;
      ++(checked.ok() ? passed : refused);
    }
  }
  EXPECT_GT(std::min(refused, passed), 100);
}

}  // namespace
}  // namespace parley::media

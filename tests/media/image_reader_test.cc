#include "media/image_reader.h"

#include <zlib.h>

#include <fstream>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status_macros.h"
#include "support/random.h"
#include "support/status.h"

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

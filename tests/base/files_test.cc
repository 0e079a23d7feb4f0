#include "base/files.h"

#include <iterator>

#include "base/text_lines.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::test {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::FieldsAre;

TEST(Files, AtomicWriteReplacesAndLeavesNothingElse) {
  const TempDir dir;
  const auto path = dir.Write("a", "old");
  const MappedFile before = Must(MappedFile::Open(path));
  ASSERT_TRUE(WriteFileAtomically(path, "new").ok());
  EXPECT_EQ(Must(ReadFile(path, 3)), "new");
  EXPECT_EQ(before.bytes(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 1);
}

TEST(Files, ErrorsNameTheFile) {
  const TempDir dir;
  EXPECT_THAT(ReadFile(dir.path() / "gone", 9), Fails(absl::StatusCode::kNotFound, "gone"));
  EXPECT_THAT(ReadFile(dir.Write("big", "1234"), 3),
              Fails(absl::StatusCode::kInvalidArgument, "big"));
  EXPECT_THAT(WriteFileAtomically(dir.path() / "no/such", "x"),
              Fails(absl::StatusCode::kNotFound, "no/such"));
}

TEST(TextLines, ReadsFilesAsEditorsSaveThem) {
  const TempDir dir;
  for (const std::string_view saved :
       {"a\n\n\xC3\xA9\n"sv, "\xEF\xBB\xBF a\r\n \r\n\xC3\xA9\t"sv, "a\r\r\xC3\xA9"sv,
        "\xFF\xFE\x61\0\n\0\n\0\xE9\0"sv, "\xFE\xFF\0a\0\n\0\n\0\xE9"sv}) {
    EXPECT_THAT(Must(ReadTextLines(dir.Write("f", saved), 99)),
                ElementsAre(FieldsAre(1, "a"), FieldsAre(3, "\xC3\xA9")));
  }
}

TEST(TextLines, DecodesSurrogatePairsAndRefusesDamagedUtf16) {
  const TempDir dir;
  EXPECT_EQ(Must(ReadTextFile(dir.Write("f", "\xFF\xFE\x3D\xD8\0\xDE"sv), 99)), "\U0001F600");
  EXPECT_EQ(Must(ReadTextFile(dir.Write("f", "\xFF\xFE"), 99)), "");
  // Half a code unit, half a surrogate pair, and UTF-32.
  for (const std::string_view saved :
       {"\xFF\xFEx\0y"sv, "\xFF\xFE\x3D\xD8x\0"sv, "\xFF\xFE\0\0x\0\0\0"sv}) {
    EXPECT_THAT(ReadTextFile(dir.Write("f", saved), 99),
                Fails(absl::StatusCode::kInvalidArgument, "save it as UTF-8"));
  }
}

TEST(TextLines, RefusesBinaryFiles) {
  const TempDir dir;
  EXPECT_THAT(ReadTextLines(dir.Write("f", "RIFF\0\0"sv), 99),
              Fails(absl::StatusCode::kInvalidArgument, "not a text file"));
}

}  // namespace
}  // namespace parley::test

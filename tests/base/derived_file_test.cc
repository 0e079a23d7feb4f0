#include "base/derived_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class DerivedFiles : public testing::Test {
 protected:
  // Also checks the contents.
  DerivedFile Open() {
    DerivedFile file = Must(DerivedFile::OpenOrBuild(recipe_, [&] {
      ++builds_;
      using Section = DerivedFile::Section;
      return DerivedFile::Sections{Section::Of(std::vector<char>{'a', 'b', 'c'}),
                                   Section::Of(std::vector<int>()),
                                   Section::Of(std::vector<double>{1.5, 2.5})};
    }));
    EXPECT_THAT(file.section<char>(0), ElementsAre('a', 'b', 'c'));
    EXPECT_TRUE(file.section<int>(1).empty());
    EXPECT_THAT(file.section<double>(2), ElementsAre(1.5, 2.5));
    return file;
  }
  std::vector<fs::path> Entries() const { return {fs::directory_iterator(recipe_.folder), {}}; }

  TempDir dir_;
  DerivedFile::Recipe recipe_{dir_.path() / "cache/new", "graph", 1, {dir_.Write("source", "x")}};
  int builds_ = 0;
};

TEST_F(DerivedFiles, AreBuiltOnce) {
  EXPECT_TRUE(Open().stored().ok());
  Open();
  EXPECT_EQ(builds_, 1);
}

TEST_F(DerivedFiles, AreRebuiltWhenCutOrChangedAnywhere) {
  Open();
  const fs::path entry = Entries().at(0);
  const std::string whole = Must(ReadFile(entry, 1 << 20));
  for (size_t at = 0; at < whole.size(); at += 4) {
    builds_ = 0;
    dir_.Write(entry, whole.substr(0, at));
    Open();
    ASSERT_EQ(builds_, 1) << "cut at " << at;
    if (at >= 24 && at < 64) continue;  // the header's padding
    std::string changed = whole;
    changed[at] ^= 1;
    dir_.Write(entry, changed);
    Open();
    ASSERT_EQ(builds_, 2) << "changed at " << at;
  }
}

TEST_F(DerivedFiles, AreReplacedForAnotherVersionOrAChangedSource) {
  const DerivedFile first = Open();
  ++recipe_.version;
  Open();
  EXPECT_EQ(builds_, 2);

  const fs::path& source = recipe_.sources[0];
  const auto time = fs::last_write_time(source) - std::chrono::hours(1);
  fs::last_write_time(source, time);
  Open();
  EXPECT_EQ(builds_, 3);
  fs::last_write_time(dir_.Write(source, "longer"), time);
  Open();
  EXPECT_EQ(builds_, 4);

  EXPECT_EQ(Entries().size(), 1);
  EXPECT_THAT(first.section<double>(2), ElementsAre(1.5, 2.5));
}

TEST_F(DerivedFiles, OfDifferentSourcesLiveSideBySide) {
  Open();
  recipe_.sources = {dir_.Write("other", "x")};
  Open();
  EXPECT_EQ(Entries().size(), 2);
}

TEST_F(DerivedFiles, StayInMemoryIfTheCacheCannotBeWritten) {
  dir_.Write("cache", "a file where the folder should be");
  EXPECT_THAT(Open().stored().message(), testing::HasSubstr(recipe_.folder.string()));
}

TEST_F(DerivedFiles, ShareWhatAnotherProcessHasStoredMeanwhile) {
  const DerivedFile slower = Must(DerivedFile::OpenOrBuild(recipe_, [&] {
    Open();
    return DerivedFile::Sections{DerivedFile::Section::Of(std::vector<char>{'x'})};
  }));
  EXPECT_THAT(slower.section<char>(0), ElementsAre('a', 'b', 'c'));
}

TEST_F(DerivedFiles, ClearAwayWhatDeadWritersHaveLeft) {
  Open();
  const fs::path dead = dir_.Write(recipe_.folder / ".parley-1a2b", "half");
  const fs::path alive = dir_.Write(recipe_.folder / ".parley-3c4d", "half");
  const fs::path other = dir_.Write(recipe_.folder / ".parley-sources", "whole");
  const int writer = open(alive.c_str(), O_WRONLY | O_CLOEXEC);
  ASSERT_EQ(flock(writer, LOCK_EX), 0);
  Open();
  close(writer);
  EXPECT_FALSE(fs::exists(dead));
  EXPECT_TRUE(fs::exists(alive));
  EXPECT_TRUE(fs::exists(other));
}

TEST_F(DerivedFiles, PassOnAFailedBuild) {
  EXPECT_THAT(DerivedFile::OpenOrBuild(recipe_, [] { return absl::DataLossError("torn"); }),
              Fails(absl::StatusCode::kDataLoss, "torn"));
  EXPECT_FALSE(fs::exists(recipe_.folder));
}

}  // namespace
}  // namespace parley::test

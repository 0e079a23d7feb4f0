// Runs each fuzz target on the files in seeds/TARGET. One that is named READER or READER-* must
// be accepted by that reader. One that is named found-* once made the target fail.
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "base/files.h"
#include "fuzz/fuzz.h"
#include "support/status.h"

namespace parley::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSeeds = "tests/fuzz/seeds";

void Replay(const Target& target, const fs::path& seed, std::set<std::string_view>& accepting) {
  SCOPED_TRACE(seed.string());
  const std::string input = test::Must(ReadFile(seed, 1 << 20));
  const std::string stem = seed.stem();
  const std::string meant_for = stem.substr(0, stem.find('-'));
  bool accepted = false;
  for (const Reader& reader : target.readers) {
    bool accepts = false;
    EXPECT_NO_THROW(accepts = reader.read(input)) << reader.name;
    if (!accepts || reader.name != meant_for) continue;
    accepted = true;
    accepting.insert(reader.name);
  }
  EXPECT_TRUE(accepted || meant_for == "found");
}

TEST(FuzzTargets, AcceptTheirSeedsAndSurviveWhatWasFound) {
  const std::vector<Target> targets = AllTargets();
  EXPECT_EQ(std::distance(fs::directory_iterator(kSeeds), {}), std::ssize(targets));
  for (const Target& target : targets) {
    std::set<std::string_view> accepting;
    for (const auto& seed : fs::directory_iterator(fs::path(kSeeds) / target.name)) {
      Replay(target, seed.path(), accepting);
    }
    for (const Reader& reader : target.readers) {
      EXPECT_TRUE(accepting.contains(reader.name)) << reader.name << " has no seed";
    }
  }
}

}  // namespace
}  // namespace parley::fuzz

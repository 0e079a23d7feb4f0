#include "base/container.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <string>

#include "support/temp_dir.h"

namespace parley {
namespace {

ContainerLimits LimitsWith(const std::string& groups, std::map<std::string, std::string> files) {
  const test::TempDir root;
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const auto path = (root.path() / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  return ReadContainerLimits(root.path());
}

TEST(ContainerTest, TheTightestOfAGroupAndItsParentsCounts) {
  const ContainerLimits limits = LimitsWith("0::/pods/one", {{"pods/cpu.max", "250000 100000"},
                                                             {"pods/memory.max", "2000"},
                                                             {"pods/one/cpu.max", "max 100000"},
                                                             {"pods/one/memory.max", "max"},
                                                             {"pods/one/memory.high", "1500"},
                                                             {"pods/two/memory.max", "1"}});
  EXPECT_EQ(limits.cpus, 2.5);
  EXPECT_EQ(limits.memory_bytes, 1500);
}

TEST(ContainerTest, Version1WithTheHostsPaths) {
  const ContainerLimits limits = LimitsWith("4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
                                            {{"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                                             {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                             {"memory/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ContainerTest, NoLimits) {
  for (const char* groups : {"", "nonsense", "0::/../elsewhere", "1:cpu:/"}) {
    const ContainerLimits limits = LimitsWith(groups, {{"cpu/cpu.cfs_quota_us", "-1"},
                                                       {"cpu/cpu.cfs_period_us", "100000"},
                                                       {"../elsewhere/memory.max", "1"}});
    EXPECT_FALSE(limits.cpus || limits.memory_bytes) << groups;
  }
}

}  // namespace
}  // namespace parley

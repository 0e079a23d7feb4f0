#include "base/container.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace parley {
namespace {

namespace fs = std::filesystem;

// The number in a file, or 0. "max" and -1, which mean no limit, give 0 too.
uint64_t ReadLimit(const fs::path& path) {
  int64_t number = 0;
  std::ifstream(path) >> number;
  return std::max<int64_t>(number, 0);
}

template <typename Number>
void Tighten(std::optional<Number>& limit, Number other) {
  if (other > 0) limit = std::min(limit.value_or(other), other);
}

void ReadGroup(const fs::path& group, ContainerLimits& limits) {
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    Tighten(limits.memory_bytes, ReadLimit(group / name));
  }
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = ReadLimit(group / "cpu.cfs_quota_us");
    period = ReadLimit(group / "cpu.cfs_period_us");
  }
  if (period > 0) Tighten(limits.cpus, quota / period);
}

}  // namespace

ContainerLimits ReadContainerLimits(const fs::path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // ID:CONTROLLERS:PATH, with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // A container may have its own group mounted as the top one, and yet be told the host's path.
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    ReadGroup(group, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      if (part == "..") break;
      ReadGroup(group /= part, limits);
    }
  }
  return limits;
}

}  // namespace parley

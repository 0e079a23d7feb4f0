#include "base/container.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace parley {
namespace {

namespace fs = std::filesystem;

// "max" and -1 mean no limit.
template <typename Number>
std::optional<Number> NextLimit(std::istream&& file) {
  int64_t number = 0;
  return file >> number && number > 0 ? std::optional<Number>(number) : std::nullopt;
}

template <typename Number>
void Tighten(std::optional<Number>& limit, std::optional<Number> other) {
  if (other) limit = std::min(limit.value_or(*other), *other);
}

std::optional<double> Share(std::optional<double> quota, std::optional<double> period) {
  return quota && period ? std::optional(*quota / *period) : std::nullopt;
}

void ReadGroup(const fs::path& group, ContainerLimits& limits) {
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    Tighten(limits.memory_bytes, NextLimit<uint64_t>(std::ifstream(group / name)));
  }
  double quota = 0;
  double period = 0;
  if (std::ifstream(group / "cpu.max") >> quota >> period && period > 0) {
    Tighten(limits.cpus, std::optional(quota / period));
  }
  Tighten(limits.cpus, Share(NextLimit<double>(std::ifstream(group / "cpu.cfs_quota_us")),
                             NextLimit<double>(std::ifstream(group / "cpu.cfs_period_us"))));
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

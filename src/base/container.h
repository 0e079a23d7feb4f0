#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace parley {

// What a container or a systemd unit allows this process.
struct ContainerLimits {
  std::optional<double> cpus;
  std::optional<uint64_t> memory_bytes;
};

// The tightest limits of its control groups and their parents, in version 1 or 2. `root` holds
// proc/ and sys/.
ContainerLimits ReadContainerLimits(const std::filesystem::path& root = "/");

}  // namespace parley

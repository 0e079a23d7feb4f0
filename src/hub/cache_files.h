// Files in a cache that other processes use too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace parley::hub {

// These follow links, and treat what cannot be read as absent.
bool IsFolder(const std::filesystem::path& path);
bool IsFile(const std::filesystem::path& path);
std::vector<std::filesystem::path> Children(const std::filesystem::path& folder);
std::vector<std::filesystem::path> Descendants(const std::filesystem::path& folder);
uint64_t BytesIn(const std::filesystem::path& folder);

// The status for a write's errno. A full disk is RESOURCE_EXHAUSTED, and names the remedy.
absl::Status CannotWrite(int error, const std::filesystem::path& path);

// Runs `change` while no other thread or process holds `lock`. A filesystem_error becomes a status
// that names `cache_variable` as the remedy. Lock files are never removed, because a process that
// waits on a removed one would exclude nobody.
absl::Status WithLock(const std::filesystem::path& lock, std::string_view cache_variable,
                      absl::FunctionRef<absl::Status()> when_busy,
                      absl::FunctionRef<absl::Status()> change);

}  // namespace parley::hub

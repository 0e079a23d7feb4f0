// Files in a cache that other processes use too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "hub/hub.h"

namespace parley::hub {

// These follow links, and treat what cannot be read as absent.
bool IsFolder(const std::filesystem::path& path);
bool IsFile(const std::filesystem::path& path);
std::vector<std::filesystem::path> Children(const std::filesystem::path& folder);
std::vector<std::filesystem::path> Descendants(const std::filesystem::path& folder);
uint64_t BytesOf(const std::vector<std::filesystem::path>& files);
uint64_t BytesIn(const std::filesystem::path& folder);

// The status for a write's errno. A full disk is RESOURCE_EXHAUSTED, and names the remedy.
absl::Status CannotWrite(int error, const std::filesystem::path& path);

// Moves a changed file or folder out of a download's way, to a new place in Parley's cache, since
// the change may be the user's own work. May throw a filesystem_error.
void SetAside(const std::filesystem::path& changed, std::string_view name,
              const Observer& observer);

// Lets one thread or process at a time change a model in a cache. A filesystem_error from `change`
// becomes a status. Lock files are never removed, because a process that waits on a removed one
// would exclude nobody.
struct CacheLock {
  // Waits for whoever holds the lock, and tells `waiting` of that. Without `waiting`, it fails.
  absl::Status Run(absl::FunctionRef<absl::Status()> change,
                   const Observer* waiting = nullptr) const;

  std::filesystem::path file;
  std::string model;
  std::string_view cache_variable;  // which an error names as the remedy
};

}  // namespace parley::hub

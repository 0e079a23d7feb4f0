#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/model.h"

namespace parley::serving {

// The models being served, by name and version. Thread-safe.
class Repository {
 public:
  // ALREADY_EXISTS if its name and version are taken.
  absl::Status Add(const ModelHandle& model);

  // An empty version means the highest.
  absl::StatusOr<ModelHandle> Find(std::string_view name, std::string_view version) const;

  // An empty version means all of them, lowest first.
  absl::StatusOr<std::vector<ModelHandle>> FindVersions(std::string_view name,
                                                        std::string_view version) const;

  // By name, then by version.
  std::vector<ModelHandle> All() const;

 private:
  using Versions = std::map<int64_t, ModelHandle>;

  absl::StatusOr<const Versions*> VersionsOf(std::string_view name) const;  // needs mutex_

  mutable std::shared_mutex mutex_;
  std::map<std::string, Versions, std::less<>> models_;  // guarded by mutex_
};

}  // namespace parley::serving

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/model.h"

namespace parley::serving {

// The models in memory, by name and version. Thread-safe.
//
// A model that is replaced or unloaded retires: it takes no new work, but is kept for its open
// sequences and for the requests that it has accepted.
class Repository {
 public:
  enum class State { kReady, kRetiring, kUnloaded };

  // Serves these versions of a model and no others. An empty list unloads it.
  void Replace(const std::string& name, const std::vector<ModelHandle>& versions);

  // Lets the Find functions take `alias` for that model, unless it is a model's own name or is
  // taken.
  void AddAlias(const std::string& alias, const std::string& name);

  // Destroys the retired models that nothing uses any more. True if others are left.
  bool Sweep();

  // An empty version means the highest.
  absl::StatusOr<ModelHandle> Find(std::string_view name, std::string_view version) const;

  // An empty version means all of them, lowest first.
  absl::StatusOr<std::vector<ModelHandle>> FindVersions(std::string_view name,
                                                        std::string_view version) const;

  // The models, other than Find's, on which a sequence with this name and version may have begun.
  std::vector<ModelHandle> FindFormer(std::string_view name, std::string_view version) const;

  // The served models, by name and then by version.
  std::vector<ModelHandle> All() const;

  // The state of each version that is or was served.
  std::map<int64_t, State> StatesOf(std::string_view name) const;

 private:
  struct Entry {
    std::map<int64_t, ModelHandle> served;
    std::vector<ModelHandle> retired;  // newest first
    std::set<int64_t> unloaded;
  };

  using Entries = std::map<std::string, Entry, std::less<>>;

  Entries::const_iterator Locate(std::string_view name) const;                           // locked
  absl::StatusOr<const Entry*> EntryOf(std::string_view name, bool unloaded_too) const;  // locked

  mutable std::shared_mutex mutex_;
  Entries models_;                                           // guarded by mutex_
  std::map<std::string, std::string, std::less<>> aliases_;  // guarded by mutex_
};

}  // namespace parley::serving

// How a sequence is named, and what is remembered of it once it is gone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

namespace parley::serving {

// The integer 7 and the string "7" are different ids.
using SequenceId = std::variant<std::monostate, uint64_t, std::string>;

inline bool IsSet(const SequenceId& id) { return !std::holds_alternative<std::monostate>(id); }

struct SequenceKey {
  std::string model;
  int64_t version = 0;
  std::string owner;
  SequenceId id;
  uint64_t serial = 0;  // tells apart the sequences that have no id

  bool operator==(const SequenceKey&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const SequenceKey& key) {
    return Hash::combine(std::move(hash), key.model, key.version, key.owner, key.id, key.serial);
  }
};

// Names a sequence in a message, such as: sequence 7 of model "english".
std::string Describe(const SequenceKey& key);

// Why recent sequences ended without their END, for the clients that come back. Not thread-safe.
class EndReasons {
 public:
  // At least this many reasons are kept, and at most twice as many.
  static constexpr size_t kKept = 4096;

  // `reason` completes a sentence about the sequence, as "expired after 5 s" does.
  void Remember(const SequenceKey& key, std::string reason);
  void Forget(const SequenceKey& key);

  // The error for a request that has no START and whose sequence is not open.
  absl::Status NotOpen(const SequenceKey& key) const;

 private:
  absl::flat_hash_map<SequenceKey, std::string> newer_;
  absl::flat_hash_map<SequenceKey, std::string> older_;
};

}  // namespace parley::serving

#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "speech/boost/booster.h"
#include "speech/kaldi/import/graph_store.h"

namespace parley::speech {

// Compiles phrase lists into grammars and boosters, and keeps the latest sets. It borrows the
// store, and so do its results. Thread-safe.
class PhraseCache {
 public:
  static constexpr size_t kMaxSets = 32;  // of each kind
  static constexpr size_t kMaxWords = 100'000;

  explicit PhraseCache(const GraphStore& store) : store_(store) {}

  absl::StatusOr<std::shared_ptr<const Graph>> Restrict(const std::vector<std::string>& phrases);
  absl::StatusOr<std::shared_ptr<const Booster>> Boost(const std::map<std::string, float>& phrases);

  // Whether the phrase has words, and the model knows them all.
  bool Knows(std::string_view phrase) const;

 private:
  template <typename Key, typename Value>
  using Recent = std::list<std::pair<Key, std::shared_ptr<const Value>>>;

  template <typename Key, typename Value, typename Compile>
  absl::StatusOr<std::shared_ptr<const Value>> Get(Recent<Key, Value>& recent, const Key& key,
                                                   Compile compile);

  const GraphStore& store_;
  std::mutex mutex_;  // guards both lists
  Recent<std::vector<std::string>, Graph> graphs_;
  Recent<std::map<std::string, float>, Booster> boosters_;
};

}  // namespace parley::speech

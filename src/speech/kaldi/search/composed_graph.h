#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "speech/kaldi/search/composition.h"
#include "speech/kaldi/search/graph.h"

namespace parley::speech {

// A Composition behind a bounded cache of expanded states, which all streams share without locks.
// A full cache is replaced by a new one: the states in use come back within a few frames, and
// since a state follows from its key alone, no result depends on what was cached.
class ComposedGraph final : public Graph {
 public:
  static constexpr size_t kMinCacheBytes = size_t{1} << 16;
  static constexpr size_t kMaxCacheBytes = size_t{1} << 33;

  // Each cache starts with the `likeliest` states, from ExpandLikeliest, which it borrows.
  ComposedGraph(const Lexicon& lexicon, const Grammar& grammar, size_t cache_bytes,
                std::span<const uint32_t> likeliest = {});
  ~ComposedGraph() override;

  StateKey start() const override { return composition_.start(); }
  std::unique_ptr<GraphReader> NewReader() const override;

 private:
  class Cache;
  class Reader;

  // The cache in use, which is a new one if that was `full`.
  std::shared_ptr<Cache> CacheAfter(const Cache* full) const;

  Composition composition_;
  size_t cache_bytes_;
  std::span<const uint32_t> likeliest_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Cache> cache_;  // guarded by mutex_
};

}  // namespace parley::speech

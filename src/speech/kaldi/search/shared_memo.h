#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "speech/kaldi/search/graph.h"

namespace parley::speech {

// The latest results of a pure function, each of 16 bytes. Threads share it without locks: an entry
// that two of them wrote at once fails its check, and so counts as missing.
template <typename Value>
class SharedMemo {
 public:
  explicit SharedMemo(size_t size) : entries_(std::bit_ceil(std::max<size_t>(size, 2))) {}

  void Prefetch(uint64_t key) const { __builtin_prefetch(&entries_[IndexOf(key)]); }

  std::optional<Value> Find(uint64_t key) const {
    const Entry& entry = entries_[IndexOf(key)];
    const Words words{entry[0].load(kOrder), entry[1].load(kOrder)};
    if (entry[2].load(kOrder) != Check(key, words)) return std::nullopt;
    return std::bit_cast<Value>(words);
  }

  void Add(uint64_t key, const Value& value) {
    Entry& entry = entries_[IndexOf(key)];
    const auto words = std::bit_cast<Words>(value);
    entry[0].store(words[0], kOrder);
    entry[1].store(words[1], kOrder);
    entry[2].store(Check(key, words), kOrder);
  }

 private:
  using Words = std::array<uint64_t, 2>;
  struct alignas(32) Entry : std::array<std::atomic<uint64_t>, 3> {};
  static constexpr std::memory_order kOrder = std::memory_order_relaxed;

  // An empty entry passes only for a key of all ones.
  static uint64_t Check(uint64_t key, const Words& words) {
    return HashKey(HashKey(~key) ^ words[0]) ^ words[1];
  }
  size_t IndexOf(uint64_t key) const {
    return HashKey(key) >> std::countl_zero(entries_.size() - 1);
  }

  std::vector<Entry> entries_;
};

}  // namespace parley::speech

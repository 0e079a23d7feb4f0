#include "speech/kaldi/search/composed_graph.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <vector>

#include "speech/kaldi/search/static_graph.h"

namespace parley::speech {
namespace {

StateKey KeyOf(const GraphState* state) {
  StateKey key = 0;
  std::memcpy(&key, reinterpret_cast<const uint32_t*>(state) - kKeySize, sizeof(key));
  return key;
}

// A zeroed array that takes memory only as it is used. The search reads all over it, so large pages
// spare it most misses in the address translation.
template <typename T>
class Pages : public std::span<T> {
 public:
  explicit Pages(size_t size) : std::span<T>(Map(size * sizeof(T)), size) {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(this->data(), this->size_bytes()); }

 private:
  static T* Map(size_t bytes) {
    void* address =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    if (bytes >= size_t{8} << 20) madvise(address, bytes, MADV_HUGEPAGE);
    return static_cast<T*>(address);
  }
};

}  // namespace

// An insert-only hash table over an arena of blocks, each with its key in front. A slot holds part
// of the key's hash and the block's place. Two threads may add the same state, which is harmless.
class ComposedGraph::Cache {
 public:
  Cache(size_t bytes, std::span<const uint32_t> likeliest)
      : slots_(std::bit_floor(bytes / 8 / sizeof(uint64_t))),
        shift_(std::countl_zero(slots_.size() - 1)),
        capacity_((bytes - slots_.size() * sizeof(uint64_t)) / sizeof(uint32_t)),
        arena_(capacity_),
        bases_{arena_.data(), likeliest.data()} {
    std::vector<std::pair<StateKey, uint32_t>> places;
    for (size_t place = kKeySize; place < likeliest.size() && places.size() < slots_.size() / 4;) {
      __builtin_prefetch(likeliest.data() + place + 1024);
      const GraphState* state = At(kBorrowed | place);
      places.emplace_back(KeyOf(state), kBorrowed | place);
      place += StaticGraph::kHeadSize + kKeySize +
               StaticGraph::kArcSize * (state->emitting_count + state->epsilon_count);
    }
    for (size_t i = 0; i < places.size(); ++i) {
      Prefetch(places[std::min(i + 16, places.size() - 1)].first);
      Insert(places[i].first, places[i].second);
    }
    states_ = places.size();
  }

  size_t capacity() const { return capacity_; }

  void Prefetch(StateKey key) const { __builtin_prefetch(&slots_[HashKey(key) >> shift_]); }

  // Null if not cached. Without `verify`, it reads no block, and is wrong once in 2^32 times.
  const GraphState* Find(StateKey key, bool verify) const {
    const uint64_t hash = HashKey(key);
    for (size_t i = hash >> shift_;; i = (i + 1) & (slots_.size() - 1)) {
      const uint64_t slot = slots_[i].load(std::memory_order_acquire);
      if (slot == 0) return nullptr;
      if (slot >> 32 != Tag(hash)) continue;
      const GraphState* state = At(static_cast<uint32_t>(slot));
      if (!verify || KeyOf(state) == key) return state;
    }
  }

  // Null if the cache is full.
  const GraphState* Add(StateKey key, std::span<const uint32_t> entry) {
    const size_t start = used_.fetch_add(entry.size(), std::memory_order_relaxed);
    if (start + entry.size() > capacity_ ||
        states_.fetch_add(1, std::memory_order_relaxed) >= slots_.size() / 8 * 5) {
      return nullptr;
    }
    std::ranges::copy(entry, &arena_[start]);
    Insert(key, start + kKeySize);
    return At(start + kKeySize);
  }

 private:
  static constexpr uint32_t kBorrowed = 1U << 31;  // marks a place among the likeliest states

  static uint64_t Tag(uint64_t hash) { return hash >> 8 & UINT32_MAX; }
  const GraphState* At(uint32_t place) const {
    return reinterpret_cast<const GraphState*>(bases_[place / kBorrowed] + place % kBorrowed);
  }

  void Insert(StateKey key, uint32_t place) {
    const uint64_t hash = HashKey(key);
    for (size_t i = hash >> shift_;; i = (i + 1) & (slots_.size() - 1)) {
      uint64_t empty = 0;
      if (slots_[i].compare_exchange_strong(empty, Tag(hash) << 32 | place,
                                            std::memory_order_release, std::memory_order_relaxed)) {
        return;
      }
    }
  }

  Pages<std::atomic<uint64_t>> slots_;
  int shift_;
  size_t capacity_;
  Pages<uint32_t> arena_;
  std::array<const uint32_t*, 2> bases_;
  // On a line of their own, so that adding does not slow down finding.
  alignas(64) std::atomic<size_t> used_ = 0;
  std::atomic<size_t> states_ = 0;
};

class ComposedGraph::Reader final : public GraphReader {
 public:
  explicit Reader(const ComposedGraph& graph) : graph_(graph), cache_(graph.CacheAfter(nullptr)) {}

  void Find(std::span<const StateKey> keys, const GraphState** states) override {
    const Cache& cache = *cache_;
    for (const StateKey key : keys) cache.Prefetch(key);
    missing_.clear();
    for (size_t i = 0; i < keys.size(); ++i) {
      states[i] = cache.Find(keys[i], /*verify=*/false);
      if (states[i] == nullptr) {
        missing_.push_back(keys[i]);
        continue;
      }
      const auto* block = reinterpret_cast<const uint32_t*>(states[i]);
      __builtin_prefetch(block - kKeySize);
      __builtin_prefetch(block + 12);
    }
    graph_.composition_.Prefetch(missing_);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (states[i] == nullptr || KeyOf(states[i]) != keys[i]) states[i] = FindOrExpand(keys[i]);
    }
  }

 private:
  const GraphState* FindOrExpand(StateKey key) {
    if (const GraphState* state = cache_->Find(key, /*verify=*/true)) return state;
    const float final_cost = graph_.composition_.Expand(key, arcs_);
    entry_.clear();
    AppendKeyedBlock(key, final_cost, arcs_, entry_);
    if (entry_.size() > cache_->capacity() / 2) {
      return reinterpret_cast<const GraphState*>(&too_large_.emplace_back(entry_)[kKeySize]);
    }
    while (true) {
      if (const GraphState* state = cache_->Add(key, entry_)) return state;
      retired_.push_back(cache_);
      cache_ = graph_.CacheAfter(cache_.get());
    }
  }

  const ComposedGraph& graph_;
  std::shared_ptr<Cache> cache_;
  // These two keep alive the states that were given out.
  std::vector<std::shared_ptr<Cache>> retired_;
  std::vector<std::vector<uint32_t>> too_large_;
  std::vector<StateKey> missing_;
  std::vector<Arc> arcs_;
  std::vector<uint32_t> entry_;
};

ComposedGraph::ComposedGraph(const Lexicon& lexicon, const Grammar& grammar, size_t cache_bytes,
                             std::span<const uint32_t> likeliest)
    : composition_(lexicon, grammar),
      cache_bytes_(std::clamp(cache_bytes, kMinCacheBytes, kMaxCacheBytes)),
      likeliest_(likeliest) {}

ComposedGraph::~ComposedGraph() = default;

std::unique_ptr<GraphReader> ComposedGraph::NewReader() const {
  return std::make_unique<Reader>(*this);
}

std::shared_ptr<ComposedGraph::Cache> ComposedGraph::CacheAfter(const Cache* full) const {
  const std::scoped_lock lock(mutex_);
  if (cache_.get() == full) cache_ = std::make_shared<Cache>(cache_bytes_, likeliest_);
  return cache_;
}

}  // namespace parley::speech

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>
#include <utility>

#include "speech/kaldi/search/composition.h"
#include "speech/kaldi/search/static_graph.h"

namespace parley::speech {
namespace {

// Numbers keys in the order in which they are first seen.
class KeyNumbers {
 public:
  uint32_t Of(StateKey key) {
    if (2 * keys_.size() >= slots_.size()) {
      slots_.assign(4 * slots_.size(), kEmpty);
      for (uint32_t number = 0; number < keys_.size(); ++number) SlotOf(keys_[number]) = number;
    }
    uint32_t& slot = SlotOf(key);
    if (slot == kEmpty) {
      slot = static_cast<uint32_t>(keys_.size());
      keys_.push_back(key);
    }
    return slot;
  }

  const std::vector<StateKey>& keys() const { return keys_; }

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  uint32_t& SlotOf(StateKey key) {
    size_t i = HashKey(key) >> std::countl_zero(slots_.size() - 1);
    while (slots_[i] != kEmpty && keys_[slots_[i]] != key) i = (i + 1) & (slots_.size() - 1);
    return slots_[i];
  }

  std::vector<StateKey> keys_;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(1024, kEmpty);
};

}  // namespace

std::optional<std::vector<uint32_t>> ExpandWhole(const Composition& composition, size_t max_words) {
  KeyNumbers numbers;
  numbers.Of(composition.start());
  std::vector<uint32_t> blocks;
  std::vector<uint32_t> starts;
  std::vector<Arc> arcs;
  // Arcs first lead to the numbers of states, whose blocks have no place yet.
  while (starts.size() < numbers.keys().size()) {
    const float final_cost = composition.Expand(numbers.keys()[starts.size()], arcs);
    for (Arc& arc : arcs) arc.next = numbers.Of(arc.next);
    starts.push_back(static_cast<uint32_t>(blocks.size()));
    AppendStateBlock(final_cost, arcs, blocks);
    if (blocks.size() > max_words) return std::nullopt;
  }
  const auto state_at = [&](uint32_t start) {
    return reinterpret_cast<GraphState*>(&blocks[start]);
  };
  for (const uint32_t start : starts) {
    GraphState* const state = state_at(start);
    for (Arc& arc : std::span(reinterpret_cast<Arc*>(state + 1),
                              state->emitting_count + state->epsilon_count)) {
      const uint32_t next = starts[arc.next];
      arc.next = next | (state_at(next)->epsilon_count > 0 ? kHasEpsilons : 0);
    }
  }
  return blocks;
}

std::vector<uint32_t> ExpandLikeliest(const Composition& composition, size_t max_words) {
  using Reached = std::pair<float, uint32_t>;  // a path's cost, and the number of its state
  std::priority_queue<Reached, std::vector<Reached>, std::greater<>> queue;
  KeyNumbers numbers;
  queue.emplace(0, numbers.Of(composition.start()));
  std::vector<float> costs = {0};  // the lowest so far, or minus infinity once expanded
  std::vector<uint32_t> blocks;
  std::vector<Arc> arcs;
  while (!queue.empty() && blocks.size() < max_words) {
    const auto [cost, number] = queue.top();
    queue.pop();
    if (std::exchange(costs[number], -kInfiniteCost) == -kInfiniteCost) continue;
    const StateKey key = numbers.keys()[number];
    const float final_cost = composition.Expand(key, arcs);
    AppendKeyedBlock(key, final_cost, arcs, blocks);
    for (const Arc& arc : arcs) {
      const uint32_t next = numbers.Of(arc.next);
      costs.resize(numbers.keys().size(), kInfiniteCost);
      if (cost + arc.cost < costs[next]) queue.emplace(costs[next] = cost + arc.cost, next);
    }
  }
  return blocks;
}

}  // namespace parley::speech

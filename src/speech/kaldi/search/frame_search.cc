#include "speech/kaldi/search/frame_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

namespace parley::speech {
namespace {

constexpr uint32_t kEmptySlot = UINT32_MAX;
constexpr uint32_t kNeeded = kNoNode - 1;

Booster::Step Boost(const Booster* booster, uint32_t state, const Arc& arc) {
  if (booster == nullptr || arc.labels.word == 0) return {state, 0};
  return booster->Next(state, arc.labels.word);
}

bool AreEqual(const Arc& a, const Arc& b) {
  return a.next == b.next && a.cost == b.cost && a.labels.word == b.labels.word &&
         a.labels.transition == b.labels.transition;
}

// Written so that the compiler makes vector code of it.
float Maximum(std::span<const float> values) {
  constexpr size_t kBlock = 16;
  std::array<float, kBlock> highs{};
  highs.fill(-kInfiniteCost);
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kBlock; ++i) highs[i] = highs[i] > values[i] ? highs[i] : values[i];
  }
  for (const float value : values) highs[0] = std::max(highs[0], value);
  return std::ranges::max(highs);
}

// Costs from `low` to `high` in equal bins. The last bin takes all that is higher.
class CostHistogram {
 public:
  template <typename Items, typename Cost>
  CostHistogram(const Items& items, Cost cost_of, float low, float high)
      : low_(low), scale_(kLastBin / std::max(high - low, 1e-6F)) {
    for (const auto& item : items) ++counts_[BinOf(std::invoke(cost_of, item))];
  }

  int BinOf(float cost) const {
    return static_cast<int>(std::min((cost - low_) * scale_, float{kLastBin}));
  }

  // The bin of the nth lowest cost, from 0, and its rank in that bin.
  std::pair<int, size_t> Locate(size_t n) const {
    int bin = 0;
    for (; bin < kLastBin && n >= counts_[bin]; ++bin) n -= counts_[bin];
    return {bin, n};
  }

  // A little more than the nth lowest cost.
  float CostAbove(size_t n) const {
    const int bin = Locate(n).first;
    return bin == kLastBin ? kInfiniteCost : low_ + static_cast<float>(bin + 1) / scale_;
  }

 private:
  static constexpr int kLastBin = 127;

  float low_;
  float scale_;
  std::array<uint32_t, kLastBin + 1> counts_{};
};

}  // namespace

[[gnu::always_inline]] inline void FrameSearch::Relax(const Context& context, Candidate candidate,
                                                      uint32_t boost_state) {
  const StateKey key = candidate.arc->next;
  for (size_t i = HashKey(key + boost_state) >> slot_shift_;; i = (i + 1) & (slots_.size() - 1)) {
    uint32_t index = slots_[i];
    if (index == kEmptySlot) {
      index = slots_[i] = tokens_.size();
      tokens_.push_back({key, candidate, boost_state, kNoNode});
      if ((key & kHasEpsilons) != 0) unexpanded_.push_back(index);
      return;
    }
    Token& token = tokens_[index];
    if (token.key != key || token.boost_state != boost_state) continue;
    if (candidate.cost < token.best.cost) {
      std::swap(candidate, token.best);
      if (token.node == kNeeded) {  // its epsilon arcs were followed at the old cost
        token.node = kNoNode;
        unexpanded_.push_back(index);
      }
    }
    // By value, since a graph's cache may have been replaced since the arc was last followed.
    const bool same_arc =
        candidate.from == token.best.from && AreEqual(*candidate.arc, *token.best.arc);
    if (candidate.cost - token.best.cost <= context.options.lattice_beam && !same_arc) {
      runners_up_.push_back({candidate, index});
    }
    return;
  }
}

void FrameSearch::Start(const Context& context, StateKey start) {
  const Arc entry{.next = start};
  context.frontier.best_cost = 0;
  ResetTokens(1);
  Relax(context, {&entry, kNoNode, 0}, 0);
  FollowEpsilons(context, context.options.beam);
  Commit(context, nullptr);
}

bool FrameSearch::Advance(const Context& context, std::span<const float> scores) {
  const Frontier& frontier = context.frontier;
  states_.resize(frontier.keys.size());
  context.graph.Find(frontier.keys, states_.data());
  const float best = context.booster == nullptr ? FindCandidates<false>(context, scores)
                                                : FindCandidates<true>(context, scores);
  if (best == kInfiniteCost) return false;

  // Most candidates would not outlive this frame, so the likely survivors are tried alone first.
  const SearchOptions& options = context.options;
  const float edge = best + frontier.beam;
  float cutoff = std::min(edge, GuessCutoff(options, best, edge));
  ResetTokens(std::min<size_t>(candidate_count_, 2 * frontier.keys.size()));
  RelaxCandidates(context, -kInfiniteCost, cutoff);
  const int enough = cutoff >= best + options.beam ? options.min_active : options.max_active;
  if (cutoff < edge && std::cmp_less_equal(tokens_.size(), enough)) {
    RelaxCandidates(context, cutoff, edge);
    cutoff = edge;
  }
  FollowEpsilons(context, cutoff);
  Commit(context, scores.data());
  return true;
}

// Lists the emitting arcs that may be within the beam, and returns the best cost. Whether an arc
// passes cannot be predicted, so each is written, and only the count depends on it.
template <bool kBoost>
float FrameSearch::FindCandidates(const Context& context, std::span<const float> scores) {
  const Frontier& frontier = context.frontier;
  const auto arc_cost = [&](size_t from, const Arc& arc) {
    float cost = arc.cost - scores[arc.labels.pdf];
    if constexpr (kBoost) cost += Boost(context.booster, frontier.boost_states[from], arc).cost;
    return cost;
  };
  float best = kInfiniteCost;
  for (const Arc& arc : states_[frontier.best]->emitting()) {
    best = std::min(best, arc_cost(frontier.best, arc));
  }
  const float best_gain = Maximum(scores) + (kBoost ? context.booster->largest_bonus() : 0);

  size_t count = 0;
  for (uint32_t from = 0; from < states_.size(); ++from) {
    const std::span<const Arc> arcs = states_[from]->emitting();
    if (count + arcs.size() > candidates_.size()) candidates_.resize(2 * (count + arcs.size()));
    Candidate* const candidates = candidates_.data();
    const float base = frontier.costs[from];
    const float cutoff = best + frontier.beam;
    const float hopeless = cutoff - base + best_gain;
    for (const Arc& arc : arcs) {
      if (arc.cost > hopeless) break;  // and so are the rest
      const float cost = base + arc_cost(from, arc);
      candidates[count] = {&arc, from, cost};
      count += cost < cutoff ? 1 : 0;
      best = std::min(best, cost);
    }
  }
  candidate_count_ = count;
  return best;
}

// The beam's edge, moved to admit somewhat more candidates than min_active or max_active.
float FrameSearch::GuessCutoff(const SearchOptions& options, float best, float edge) const {
  const size_t fewest = size_t{3} * options.min_active / 2;
  const size_t most = size_t{3} * options.max_active / 2;
  if (candidate_count_ <= fewest) return kInfiniteCost;
  const float beam_edge = best + options.beam;
  if (edge <= beam_edge && candidate_count_ <= most) return edge;

  const CostHistogram histogram(std::span(candidates_.data(), candidate_count_), &Candidate::cost,
                                best, std::min(edge, best + 4 * options.beam));
  return std::min(std::max(beam_edge, histogram.CostAbove(fewest)), histogram.CostAbove(most));
}

// Relaxes the candidates that cost at least `low` and less than `high`.
void FrameSearch::RelaxCandidates(const Context& context, float low, float high) {
  chosen_.resize(std::max(chosen_.size(), candidate_count_ + 1));
  size_t count = 0;
  for (uint32_t i = 0; i < candidate_count_; ++i) {
    chosen_[count] = i;
    count += static_cast<size_t>(candidates_[i].cost >= low) &
             static_cast<size_t>(candidates_[i].cost < high);
  }

  while ((tokens_.size() + count) * 2 > slots_.size()) GrowSlots();
  for (const uint32_t i : std::span(chosen_.data(), count)) {
    const Candidate& candidate = candidates_[i];
    const uint32_t boost_state =
        context.booster == nullptr
            ? 0
            : Boost(context.booster, context.frontier.boost_states[candidate.from], *candidate.arc)
                  .state;
    Relax(context, candidate, boost_state);
  }
}

void FrameSearch::ResetTokens(size_t expected) {
  tokens_.clear();
  runners_up_.clear();
  slots_.assign(std::bit_ceil(std::max<size_t>(expected * 8, 256)), kEmptySlot);
  slot_shift_ = std::countl_zero(slots_.size() - 1);
}

void FrameSearch::GrowSlots() {
  slots_.assign(slots_.size() * 4, kEmptySlot);
  slot_shift_ -= 2;
  for (uint32_t index = 0; index < tokens_.size(); ++index) {
    size_t i = HashKey(tokens_[index].key + tokens_[index].boost_state) >> slot_shift_;
    while (slots_[i] != kEmptySlot) i = (i + 1) & (slots_.size() - 1);
    slots_[i] = index;
  }
}

// In waves, so that the graph can fetch many states at once.
void FrameSearch::FollowEpsilons(const Context& context, float cutoff) {
  while (!unexpanded_.empty()) {
    expanding_.swap(unexpanded_);
    unexpanded_.clear();
    keys_.clear();
    for (const uint32_t index : expanding_) keys_.push_back(tokens_[index].key);
    states_.resize(keys_.size());
    context.graph.Find(keys_, states_.data());
    for (size_t i = 0; i < expanding_.size(); ++i) {
      const uint32_t from = expanding_[i];
      tokens_[from].node = kNeeded;
      for (const Arc& arc : states_[i]->epsilons()) {
        const Booster::Step boost = Boost(context.booster, tokens_[from].boost_state, arc);
        const float cost = tokens_[from].best.cost + arc.cost + boost.cost;
        if (cost >= cutoff) continue;
        if (tokens_.size() * 2 > slots_.size()) GrowSlots();
        Relax(context, {&arc, from, cost}, boost.state);
      }
    }
  }
}

// The nth lowest cost, from 0. A histogram leaves only one bin to sort.
float FrameSearch::NthCost(size_t n, float low, float high) {
  const auto cost_of = [](const Token& token) { return token.best.cost; };
  const CostHistogram histogram(tokens_, cost_of, low, high);
  const auto [bin, rank] = histogram.Locate(n);
  near_costs_.clear();
  for (const Token& token : tokens_) {
    if (histogram.BinOf(token.best.cost) == bin) near_costs_.push_back(token.best.cost);
  }
  std::ranges::nth_element(near_costs_, near_costs_.begin() + static_cast<ptrdiff_t>(rank));
  return near_costs_[rank];
}

// Returns the highest cost that goes on, and sets the next frame's beam.
float FrameSearch::ChooseCutoff(const Context& context, float best) {
  const SearchOptions& options = context.options;
  float cutoff = best + options.beam;
  size_t within = 0;
  for (const Token& token : tokens_) within += token.best.cost <= cutoff ? 1 : 0;
  if (std::cmp_greater(within, options.max_active)) {
    cutoff = NthCost(options.max_active, best, cutoff);
  } else if (std::cmp_less_equal(tokens_.size(), options.min_active)) {
    cutoff = kInfiniteCost;
  } else if (std::cmp_less_equal(within, options.min_active)) {
    cutoff = NthCost(options.min_active, best, best + 4 * options.beam);
  } else {
    context.frontier.beam = options.beam;
    return cutoff;
  }
  context.frontier.beam = cutoff - best + options.beam_delta;
  return cutoff;
}

// In place, since a copy of fields that were just written would wait for each of them.
inline void FrameSearch::FillLink(const Context& context, const Candidate& candidate,
                                  const float* scores, Link& link) const {
  link.from = kNoNode;
  if (candidate.from == kNoNode) return;
  const Arc& arc = *candidate.arc;
  const bool emits = arc.labels.transition != 0;
  link.from = emits ? context.frontier.nodes[candidate.from] : tokens_[candidate.from].node;
  link.labels = arc.labels;
  link.graph_cost = arc.cost;
  link.acoustic_cost = emits ? -scores[arc.labels.pdf] : 0;
  if (context.booster != nullptr) {
    const uint32_t state =
        emits ? context.frontier.boost_states[candidate.from] : tokens_[candidate.from].boost_state;
    link.graph_cost += Boost(context.booster, state, arc).cost;
  }
}

// Moves the tokens that go on, and those that lead to them, into the trellis and the frontier.
void FrameSearch::Commit(const Context& context, const float* scores) {
  float best = kInfiniteCost;
  for (const Token& token : tokens_) best = std::min(best, token.best.cost);
  const float cutoff = ChooseCutoff(context, best);

  Trellis& trellis = context.trellis;
  const auto first_node = static_cast<uint32_t>(trellis.nodes.size());
  trellis.layers.push_back({first_node, static_cast<uint32_t>(trellis.side_links.size())});
  kept_.resize(tokens_.size() + 1);
  uint32_t count = 0;
  for (uint32_t index = 0; index < tokens_.size(); ++index) {
    Token& token = tokens_[index];
    const auto keep = static_cast<uint32_t>(token.best.cost <= cutoff) |
                      static_cast<uint32_t>(token.node == kNeeded);
    token.node = keep != 0 ? first_node + count : kNoNode;
    kept_[count] = index;
    count += keep;
  }
  kept_.resize(count);
  for (const uint32_t index : kept_) {
    FillLink(context, tokens_[index].best, scores, trellis.nodes.emplace_back());
  }
  for (const RunnerUp& runner_up : runners_up_) {
    const Token& token = tokens_[runner_up.token];
    const float slack = runner_up.candidate.cost - token.best.cost;
    if (token.node == kNoNode || slack > context.options.lattice_beam) continue;
    SideLink& side = trellis.side_links.emplace_back();
    FillLink(context, runner_up.candidate, scores, side.link);
    side.to = token.node;
    side.slack = slack;
  }

  Frontier& frontier = context.frontier;
  const auto resize = [&](size_t size) {
    frontier.keys.resize(size);
    frontier.boost_states.resize(size);
    frontier.costs.resize(size);
    frontier.nodes.resize(size);
  };
  resize(count);
  size_t active = 0;
  for (const uint32_t index : kept_) {
    const Token& token = tokens_[index];
    frontier.keys[active] = token.key;
    frontier.boost_states[active] = token.boost_state;
    frontier.costs[active] = token.best.cost - best;
    frontier.nodes[active] = token.node;
    if (token.best.cost == best) frontier.best = active;
    active += token.best.cost <= cutoff ? 1 : 0;
  }
  resize(active);
  frontier.best_cost += best;
}

}  // namespace parley::speech

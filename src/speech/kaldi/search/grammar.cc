#include "speech/kaldi/search/grammar.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "speech/kaldi/search/graph.h"

namespace parley::speech {

void GrammarBuilder::AddState(float final_cost, std::span<Arc> arcs) {
  std::ranges::stable_sort(arcs, {}, [](const Arc& arc) { return arc.target.input; });
  states_.back().final_cost = final_cost;
  double mass = 0;
  for (const Arc& arc : arcs) {
    if (arc.target.input == 0) {
      ++states_.back().first_word_arc;
    } else {
      mass += std::exp(-static_cast<double>(arc.cost));
    }
    arcs_.push_back({Intern(arc.target), arc.cost});
    inputs_.push_back(arc.target.input);
    mass_.push_back(mass);
  }
  const auto end = static_cast<uint32_t>(arcs_.size());
  states_.push_back({end, end, kInfiniteCost});
}

uint32_t GrammarBuilder::Intern(const GrammarTarget& target) {
  const auto fresh = static_cast<uint32_t>(targets_.size());
  const auto [entry, added] =
      target_index_.try_emplace(uint64_t{target.input} << 32 | target.state, fresh);
  if (!added && targets_[entry->second].word == target.word) return entry->second;
  targets_.push_back(target);
  return fresh;
}

GrammarBuilder PhraseGrammar(std::span<const std::vector<GrammarTarget>> phrases) {
  // State 0 has no history. Every other state stands for the word before, and a count for state 0
  // is that of a phrase's end.
  std::map<uint32_t, uint32_t> state_after;
  std::vector<GrammarTarget> entered_by(1);
  std::vector<std::map<uint32_t, int>> counts(1);
  for (const std::vector<GrammarTarget>& phrase : phrases) {
    uint32_t state = 0;
    for (const GrammarTarget& word : phrase) {
      const auto [entry, added] = state_after.try_emplace(word.input, counts.size());
      const uint32_t next = entry->second;
      if (added) {
        entered_by.push_back({word.input, word.word, next});
        counts.emplace_back();
      }
      ++counts[0][next];
      if (state != 0) ++counts[state][next];
      state = next;
    }
    ++counts[0][0];
    if (state != 0) ++counts[state][0];
  }

  constexpr float kBackOffShare = 0.5F;
  GrammarBuilder builder;
  for (size_t state = 0; state < counts.size(); ++state) {
    float total = 0;
    for (const auto& [next, count] : counts[state]) total += static_cast<float>(count);
    float final_cost = kInfiniteCost;
    std::vector<GrammarBuilder::Arc> arcs;
    for (const auto& [next, count] : counts[state]) {
      const float cost = -std::log((1 - kBackOffShare) * static_cast<float>(count) / total);
      if (next == 0) {
        final_cost = cost;
      } else {
        arcs.push_back({entered_by[next], cost});
      }
    }
    if (state != 0) arcs.push_back({{0, 0, 0}, -std::log(kBackOffShare)});
    builder.AddState(final_cost, arcs);
  }
  return builder;
}

}  // namespace parley::speech

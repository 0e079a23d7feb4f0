#include "speech/boost/booster.h"

#include <algorithm>

namespace parley::speech {

Booster::Booster(std::span<const Phrase> phrases) : nodes_(1) {
  // Shorter phrases first, so that a longer one pays only for the words that it adds.
  std::vector<const Phrase*> by_length;
  for (const Phrase& phrase : phrases) by_length.push_back(&phrase);
  std::ranges::stable_sort(by_length, {}, [](const Phrase* p) { return p->words.size(); });
  for (const Phrase* phrase : by_length) {
    uint32_t state = 0;
    float owed = 0;
    for (const uint32_t word : phrase->words) {
      if (nodes_[state].phrase != 0) owed = 0;
      nodes_[state].advance = std::max(nodes_[state].advance, owed);
      state = nodes_[state].children.try_emplace(word, nodes_.size()).first->second;
      if (state == nodes_.size()) nodes_.emplace_back();
      owed += phrase->bonus;
    }
    nodes_[state].phrase = state;
    nodes_[state].earned = owed;
  }

  for (const auto& [word, child] : nodes_[0].children) {
    starts_phrase_.resize(word + 1);
    starts_phrase_[word] = true;
  }
  const float largest_advance = std::ranges::max(nodes_, {}, &Node::advance).advance;
  std::vector<uint32_t> breadth_first = {0};
  for (size_t i = 0; i < breadth_first.size(); ++i) {
    const uint32_t parent = breadth_first[i];
    for (const auto& [word, child] : nodes_[parent].children) {
      Node& node = nodes_[child];
      node.fallback = parent == 0 ? 0 : Goto(nodes_[parent].fallback, word);
      const Node& suffix = nodes_[node.fallback];
      if (node.phrase == 0) {
        node.phrase = suffix.phrase;
        node.earned = suffix.earned;
      }
      if (node.children.empty()) node.advance = suffix.advance;
      largest_bonus_ = std::max(largest_bonus_, node.earned + largest_advance);
      breadth_first.push_back(child);
    }
  }
}

uint32_t Booster::Goto(uint32_t state, uint32_t word) const {
  for (;; state = nodes_[state].fallback) {
    const auto child = nodes_[state].children.find(word);
    if (child != nodes_[state].children.end()) return child->second;
    if (state == 0) return 0;
  }
}

Booster::Step Booster::Follow(uint32_t state, uint32_t word) const {
  const uint32_t next = Goto(state, word);
  const float earned = nodes_[next].phrase == nodes_[state].phrase ? 0 : nodes_[next].earned;
  return {next, nodes_[state].advance - nodes_[next].advance - earned};
}

}  // namespace parley::speech

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace parley::speech {

// Favours phrases on any graph: an Aho-Corasick automaton over words, whose state the search adds
// to each token. A word earns its bonus at once, so that the phrase survives the beam, and pays it
// back if the phrase is not completed. A word that repeats itself earns only once, or a short one
// would fill the whole utterance. Immutable.
class Booster {
 public:
  struct Phrase {
    std::vector<uint32_t> words;
    float bonus = 0;  // for each word
  };
  struct Step {
    uint32_t state = 0;  // 0 is outside any phrase
    float cost = 0;
  };

  explicit Booster(std::span<const Phrase> phrases);

  Step Next(uint32_t state, uint32_t word) const {
    if (word < starts_phrase_.size() && starts_phrase_[word]) return Follow(state, word);
    return state == 0 ? Step{} : Follow(state, word);
  }
  // For an utterance that ends in this state.
  float FinalCost(uint32_t state) const { return nodes_[state].advance; }
  // No step costs less than minus this.
  float largest_bonus() const { return largest_bonus_; }

 private:
  struct Node {
    std::map<uint32_t, uint32_t> children;
    uint32_t fallback = 0;  // the longest suffix that is also a node
    uint32_t phrase = 0;    // the node of the longest phrase that ends here
    float earned = 0;       // for that phrase
    float advance = 0;      // paid for a phrase that goes on
  };

  uint32_t Goto(uint32_t state, uint32_t word) const;
  Step Follow(uint32_t state, uint32_t word) const;

  std::vector<Node> nodes_;
  std::vector<bool> starts_phrase_;
  float largest_bonus_ = 0;
};

}  // namespace parley::speech

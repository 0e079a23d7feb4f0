// The right half of a lookahead graph (Kaldi's Gr): a language model with back-off arcs.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace parley::speech {

// Where an arc leads. Arcs that agree in all three share one, so their tokens can merge early.
struct GrammarTarget {
  uint32_t input;  // the lexicon's number for the word; 0 for back-off
  uint32_t word;
  uint32_t state;
};

struct GrammarArc {
  uint32_t target;
  float cost;
};

struct GrammarState {
  uint32_t first_arc;       // back-off arcs come first
  uint32_t first_word_arc;  // then words, by input
  float final_cost;
};

// Borrows its arrays.
struct Grammar {
  // The start state comes first, and an extra entry ends the last state.
  std::span<const GrammarState> states;
  std::span<const GrammarTarget> targets;
  // One entry an arc in each of these.
  std::span<const GrammarArc> arcs;
  std::span<const uint32_t> inputs;
  std::span<const double> mass;  // the probability of the state's word arcs up to and with this one
};

// Owns the arrays of a Grammar.
class GrammarBuilder {
 public:
  struct Arc {
    GrammarTarget target;
    float cost;
  };

  // States are numbered in the order of the calls. It reorders `arcs`.
  void AddState(float final_cost, std::span<Arc> arcs);

  Grammar grammar() const { return {states_, targets_, arcs_, inputs_, mass_}; }

 private:
  uint32_t Intern(const GrammarTarget& target);

  std::vector<GrammarState> states_ = {{}};
  std::vector<GrammarTarget> targets_;
  std::vector<GrammarArc> arcs_;
  std::vector<uint32_t> inputs_;
  std::vector<double> mass_;
  std::unordered_map<uint64_t, uint32_t> target_index_;
};

// A bigram model over the phrases' words, as Vosk makes from a phrase list: the phrases are likely,
// and any other order of their words is possible. Each word is its {input, word} pair.
GrammarBuilder PhraseGrammar(std::span<const std::vector<GrammarTarget>> phrases);

}  // namespace parley::speech

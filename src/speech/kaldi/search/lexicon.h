// The left half of a lookahead graph (Kaldi's HCLr): transitions in, words out.
#pragma once

#include <cstdint>
#include <span>

#include "speech/kaldi/search/graph.h"

namespace parley::speech {

// Words are numbered so that those reachable from a state form a few ranges.
struct WordRange {
  uint32_t begin;
  uint32_t end;
};

struct LexiconArc {
  ArcLabels labels;
  uint32_t next;
  float cost;
};

struct LexiconState {
  uint32_t first_arc;
  uint32_t first_range;
  float final_cost;
  uint16_t has_epsilons;   // arcs that take no frame
  uint16_t reaches_final;  // with no word on the way
};

// Borrows its arrays.
struct Lexicon {
  // The start state comes first, and an extra entry ends the last state.
  std::span<const LexiconState> states;
  std::span<const LexiconArc> all_arcs;   // of each state, by word
  std::span<const WordRange> all_ranges;  // of each state, ascending

  std::span<const LexiconArc> arcs(uint32_t state) const {
    return {all_arcs.data() + states[state].first_arc,
            all_arcs.data() + states[state + 1].first_arc};
  }
  // The words that can come next from this state.
  std::span<const WordRange> ranges(uint32_t state) const {
    return {all_ranges.data() + states[state].first_range,
            all_ranges.data() + states[state + 1].first_range};
  }
};

}  // namespace parley::speech

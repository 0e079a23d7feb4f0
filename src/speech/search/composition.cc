#include "speech/search/composition.h"

#include <algorithm>
#include <cmath>

namespace parley::speech {
namespace {

constexpr int kModeShift = 61;
constexpr int kLexiconShift = 32;

// lower_bound without branches, which the search could not predict.
template <typename T, typename Before>
const T* Seek(const T* first, const T* last, Before before) {
  size_t size = last - first;
  if (size == 0) return first;
  while (size > 1) {
    const size_t half = size / 2;
    first += before(first[half - 1]) ? half : 0;
    size -= half;
  }
  return first + (before(*first) ? 1 : 0);
}

const uint32_t* SeekInput(const uint32_t* first, const uint32_t* last, uint32_t input) {
  return Seek(first, last, [input](uint32_t other) { return other < input; });
}

const WordRange* SeekRange(const WordRange* first, const WordRange* last, uint32_t input) {
  return Seek(first, last, [input](const WordRange& range) { return range.end <= input; });
}

ArcLabels WithWord(ArcLabels labels, uint32_t word) {
  labels.word = word;
  return labels;
}

}  // namespace

StateKey Composition::Key(Mode mode, uint32_t lexicon_state, uint32_t grammar_index) const {
  bool epsilons = lexicon_.states[lexicon_state].has_epsilons != 0;
  if (mode == kBetweenWords) {
    const GrammarState& state = grammar_.states[grammar_index];
    epsilons = epsilons || state.first_arc != state.first_word_arc;
  }
  return (epsilons ? kHasEpsilons : 0) | StateKey{mode} << kModeShift |
         StateKey{lexicon_state} << kLexiconShift | grammar_index;
}

Composition::Lookahead Composition::LookAhead(uint32_t lexicon_state,
                                              uint32_t grammar_state) const {
  const GrammarState& state = grammar_.states[grammar_state];
  const uint32_t* const inputs = grammar_.inputs.data();
  const uint32_t* const first = inputs + state.first_word_arc;
  const uint32_t* const last = inputs + grammar_.states[grammar_state + 1].first_arc;
  const std::span<const WordRange> ranges = lexicon_.ranges(lexicon_state);
  const WordRange* range = ranges.data();
  const WordRange* const last_range = range + ranges.size();

  // Each list skips ahead to the other, so the shorter one sets the cost.
  size_t matches = 0;
  size_t match = 0;
  double mass = 0;
  for (const uint32_t* input = first; range != last_range;) {
    input = SeekInput(input, last, range->begin);
    if (input == last) break;
    if (*input >= range->end) {
      range = SeekRange(range + 1, last_range, *input);
      continue;
    }
    const uint32_t* const end = SeekInput(input + 1, last, range->end);
    match = input - inputs;
    matches += end - input;
    mass += grammar_.mass[end - inputs - 1] - (input == first ? 0 : grammar_.mass[match - 1]);
    input = end;
    ++range;
  }

  const float final_cost =
      lexicon_.states[lexicon_state].reaches_final != 0 ? state.final_cost : kInfiniteCost;
  if (matches == 0) return {.cost = final_cost};
  if (matches == 1 && final_cost == kInfiniteCost) {
    return {grammar_.arcs[match].cost, &grammar_.arcs[match]};
  }
  // Sums of very unlikely words can round to nothing; any finite cost is repaid at the word's end.
  return {.cost = std::min(final_cost, -std::log(std::max(static_cast<float>(mass), 1e-30F)))};
}

float Composition::Expand(StateKey key, std::vector<Arc>& arcs) const {
  arcs.clear();
  const auto mode = static_cast<Mode>(key >> kModeShift & 3);
  const auto lexicon_state = static_cast<uint32_t>(key >> kLexiconShift & (kMaxLexiconStates - 1));
  const auto index = static_cast<uint32_t>(key);
  if (mode == kWordKnown) {
    ExpandKnownWord(lexicon_state, index, arcs);
    return kInfiniteCost;
  }
  const GrammarState& state = grammar_.states[index];
  const float paid = mode == kInsideWord ? LookAhead(lexicon_state, index).cost : 0;
  ExpandOpenWord(lexicon_state, index, paid, arcs);
  for (uint32_t i = state.first_arc; mode == kBetweenWords && i < state.first_word_arc; ++i) {
    const GrammarTarget& target = grammar_.targets[grammar_.arcs[i].target];
    arcs.push_back({Key(kBetweenWords, lexicon_state, target.state), WithWord({}, target.word),
                    grammar_.arcs[i].cost});
  }
  return lexicon_.states[lexicon_state].final_cost + state.final_cost - paid;
}

void Composition::ExpandKnownWord(uint32_t lexicon_state, uint32_t target,
                                  std::vector<Arc>& arcs) const {
  const GrammarTarget& known = grammar_.targets[target];
  for (const LexiconArc& arc : lexicon_.arcs(lexicon_state)) {
    if (arc.labels.word == known.input) {
      arcs.push_back(
          {Key(kBetweenWords, arc.next, known.state), WithWord(arc.labels, 0), arc.cost});
    } else if (arc.labels.word == 0) {
      const std::span<const WordRange> ranges = lexicon_.ranges(arc.next);
      const WordRange* const last = ranges.data() + ranges.size();
      const WordRange* const range = SeekRange(ranges.data(), last, known.input);
      if (range == last || range->begin > known.input) continue;
      arcs.push_back({Key(kWordKnown, arc.next, target), arc.labels, arc.cost});
    }
  }
}

void Composition::ExpandOpenWord(uint32_t lexicon_state, uint32_t grammar_state, float paid,
                                 std::vector<Arc>& arcs) const {
  const uint32_t* const inputs = grammar_.inputs.data();
  const uint32_t* input = inputs + grammar_.states[grammar_state].first_word_arc;
  const uint32_t* const last = inputs + grammar_.states[grammar_state + 1].first_arc;
  uint32_t looked_at = UINT32_MAX;
  Lookahead ahead;
  for (const LexiconArc& arc : lexicon_.arcs(lexicon_state)) {
    const float cost = arc.cost - paid;
    if (const uint32_t wanted = arc.labels.word; wanted != 0) {
      input = SeekInput(input, last, wanted);
      for (const uint32_t* match = input; match != last && *match == wanted; ++match) {
        const GrammarArc& taken = grammar_.arcs[match - inputs];
        const GrammarTarget& target = grammar_.targets[taken.target];
        arcs.push_back({Key(kBetweenWords, arc.next, target.state),
                        WithWord(arc.labels, target.word), cost + taken.cost});
      }
      continue;
    }
    if (arc.next != looked_at) ahead = LookAhead(looked_at = arc.next, grammar_state);
    if (ahead.only_arc != nullptr) {
      const uint32_t target = ahead.only_arc->target;
      arcs.push_back({Key(kWordKnown, arc.next, target),
                      WithWord(arc.labels, grammar_.targets[target].word), cost + ahead.cost});
    } else if (ahead.cost != kInfiniteCost) {
      arcs.push_back({Key(kInsideWord, arc.next, grammar_state), arc.labels, cost + ahead.cost});
    }
  }
}

}  // namespace parley::speech

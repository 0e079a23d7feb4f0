#include "speech/kaldi/search/composition.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace parley::speech {
namespace {

constexpr int kModeShift = 61;
constexpr int kLexiconShift = 32;
constexpr size_t kFewWords = 16;
constexpr size_t kLineBytes = 64;
constexpr size_t kMaxPrefetchBytes = 2048;

// The inputs within the range: two binary searches in step, and without branches, which could not
// be predicted.
[[gnu::always_inline]] inline std::pair<const uint32_t*, const uint32_t*> SeekInputs(
    const uint32_t* first, const uint32_t* last, WordRange range) {
  size_t size = last - first;
  last = first;
  if (size == 0) return {first, last};
  for (size_t half = size / 2; half > 0; size -= half, half = size / 2) {
    first += half * static_cast<size_t>(first[half - 1] < range.begin);
    last += half * static_cast<size_t>(last[half - 1] < range.end);
  }
  return {first + (*first < range.begin ? 1 : 0), last + (*last < range.end ? 1 : 0)};
}

// The first of the ranges that ends after the word.
const WordRange* SeekRange(const WordRange* first, const WordRange* last, uint32_t word) {
  size_t size = last - first;
  for (size_t half = size / 2; half > 0; size -= half, half = size / 2) {
    first += half * static_cast<size_t>(first[half - 1].end <= word);
  }
  return first + (size > 0 && first->end <= word ? 1 : 0);
}

uint32_t LexiconStateOf(StateKey key) {
  return key >> kLexiconShift & (Composition::kMaxLexiconStates - 1);
}

// The start of a long array is no likelier to be read than the rest. These two are inlined, since
// GCC drops a call that only prefetches.
template <typename T>
[[gnu::always_inline]] inline void PrefetchIfShort(std::span<const T> items) {
  if (items.size_bytes() > kMaxPrefetchBytes) return;
  const auto* bytes = reinterpret_cast<const char*>(items.data());
  for (size_t i = 0; i < items.size_bytes() + kLineBytes; i += kLineBytes) {
    __builtin_prefetch(bytes + std::min(i, items.size_bytes()));
  }
}

[[gnu::always_inline]] inline void PrefetchWords(const Grammar& grammar, uint32_t first,
                                                 uint32_t last) {
  PrefetchIfShort(grammar.inputs.subspan(first, last - first));
  PrefetchIfShort(grammar.arcs.subspan(first, last - first));
  PrefetchIfShort(grammar.mass.subspan(first, last - first));
}

ArcLabels WithWord(ArcLabels labels, uint32_t word) {
  labels.word = word;
  return labels;
}

}  // namespace

Composition::Mode Composition::ModeOf(StateKey key) {
  return static_cast<Mode>(key >> kModeShift & 3);
}

StateKey Composition::Key(Mode mode, uint32_t lexicon_state, uint32_t grammar_index) const {
  bool epsilons = lexicon_.states[lexicon_state].has_epsilons != 0;
  if (mode == kBetweenWords) {
    const GrammarState& state = grammar_.states[grammar_index];
    epsilons = epsilons || state.first_arc != state.first_word_arc;
  }
  return (epsilons ? kHasEpsilons : 0) | StateKey{mode} << kModeShift |
         StateKey{lexicon_state} << kLexiconShift | grammar_index;
}

Composition::Lookahead Composition::LookAhead(uint32_t lexicon_state, uint32_t grammar_state,
                                              const Lookahead& within) const {
  const GrammarState& state = grammar_.states[grammar_state];
  const uint32_t* const inputs = grammar_.inputs.data();
  const auto mass_before = [&](const uint32_t* input) {
    return input == inputs + state.first_word_arc ? 0 : grammar_.mass[input - inputs - 1];
  };
  Lookahead found;
  size_t words = 0;
  double mass = 0;
  const uint32_t* const end = inputs + within.last;
  const auto add = [&](const uint32_t* from, WordRange range) {
    const auto [first, last] = SeekInputs(from, end, range);
    if (first == last) return last;
    if (words == 0) found.first = first - inputs;
    found.last = last - inputs;
    words += last - first;
    mass += mass_before(last) - mass_before(first);
    return last;
  };
  const std::span<const WordRange> ranges = lexicon_.ranges(lexicon_state);
  if (ranges.size() <= within.last - within.first) {
    // The searches do not depend on each other, so the processor overlaps them.
    for (const WordRange range : ranges) add(inputs + within.first, range);
  } else {
    const WordRange* const no_range = ranges.data() + ranges.size();
    const WordRange* range = ranges.data();
    for (const uint32_t* next = inputs + within.first; next != end; next = add(next, *range++)) {
      range = SeekRange(range, no_range, *next);
      if (range == no_range) break;
    }
  }
  found.cost = lexicon_.states[lexicon_state].reaches_final != 0 ? state.final_cost : kInfiniteCost;
  if (words == 1 && found.cost == kInfiniteCost) {
    found.one_word = true;
    found.cost = grammar_.arcs[found.first].cost;
  } else if (words > 0) {
    // Sums of very unlikely words can round to 0; any finite cost is repaid at the word's end.
    found.cost = std::min(found.cost, -std::log(std::max(static_cast<float>(mass), 1e-30F)));
  }
  return found;
}

void Composition::Prefetch(std::span<const StateKey> keys) const {
  for (const StateKey key : keys) {
    const auto index = static_cast<uint32_t>(key);
    __builtin_prefetch(&lexicon_.states[LexiconStateOf(key)]);
    __builtin_prefetch(ModeOf(key) == kWordKnown
                           ? static_cast<const void*>(&grammar_.targets[index])
                           : &grammar_.states[index]);
  }
  for (const StateKey key : keys) {
    PrefetchIfShort(lexicon_.arcs(LexiconStateOf(key)));
    if (ModeOf(key) == kWordKnown) continue;
    const GrammarState* state = &grammar_.states[static_cast<uint32_t>(key)];
    const size_t count = state[1].first_arc - state->first_arc;
    PrefetchIfShort(lexicon_.ranges(LexiconStateOf(key)));
    if (ModeOf(key) == kBetweenWords || count <= kFewWords) {
      PrefetchWords(grammar_, state->first_arc, state[1].first_arc);
    }
  }
  for (const StateKey key : keys) {
    for (const LexiconArc& arc : lexicon_.arcs(LexiconStateOf(key))) {
      __builtin_prefetch(&lexicon_.states[arc.next]);
    }
  }
}

float Composition::Expand(StateKey key, std::vector<Arc>& arcs) const {
  arcs.clear();
  const Mode mode = ModeOf(key);
  const uint32_t lexicon_state = LexiconStateOf(key);
  const auto index = static_cast<uint32_t>(key);
  if (mode == kWordKnown) {
    ExpandKnownWord(lexicon_state, index, arcs);
    return kInfiniteCost;
  }
  const GrammarState& state = grammar_.states[index];
  Lookahead paid{state.first_word_arc, grammar_.states[index + 1].first_arc};
  if (mode == kInsideWord) paid = LookAhead(lexicon_state, index, paid);
  ExpandOpenWord(lexicon_state, index, paid, arcs);
  for (uint32_t i = state.first_arc; mode == kBetweenWords && i < state.first_word_arc; ++i) {
    const GrammarTarget& target = grammar_.targets[grammar_.arcs[i].target];
    arcs.push_back({Key(kBetweenWords, lexicon_state, target.state), WithWord({}, target.word),
                    grammar_.arcs[i].cost});
  }
  return lexicon_.states[lexicon_state].final_cost + state.final_cost - paid.cost;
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
      const auto range = std::ranges::upper_bound(ranges, known.input, {}, &WordRange::end);
      if (range == ranges.end() || range->begin > known.input) continue;
      arcs.push_back({Key(kWordKnown, arc.next, target), arc.labels, arc.cost});
    }
  }
}

void Composition::ExpandOpenWord(uint32_t lexicon_state, uint32_t grammar_state,
                                 const Lookahead& paid, std::vector<Arc>& arcs) const {
  const uint32_t* const inputs = grammar_.inputs.data();
  for (const LexiconArc& arc : lexicon_.arcs(lexicon_state)) {
    __builtin_prefetch(lexicon_.all_ranges.data() + lexicon_.states[arc.next].first_range);
  }
  PrefetchWords(grammar_, paid.first, paid.last);
  uint32_t looked_at = UINT32_MAX;
  Lookahead ahead;
  for (const LexiconArc& arc : lexicon_.arcs(lexicon_state)) {
    const float cost = arc.cost - paid.cost;
    if (const uint32_t wanted = arc.labels.word; wanted != 0) {
      const auto [first, last] =
          SeekInputs(inputs + paid.first, inputs + paid.last, {wanted, wanted + 1});
      for (const uint32_t* match = first; match != last; ++match) {
        const GrammarArc& taken = grammar_.arcs[match - inputs];
        const GrammarTarget& target = grammar_.targets[taken.target];
        arcs.push_back({Key(kBetweenWords, arc.next, target.state),
                        WithWord(arc.labels, target.word), cost + taken.cost});
      }
      continue;
    }
    if (arc.next != looked_at) ahead = LookAhead(looked_at = arc.next, grammar_state, paid);
    if (ahead.one_word) {
      const uint32_t target = grammar_.arcs[ahead.first].target;
      __builtin_prefetch(&grammar_.targets[target]);
      arcs.push_back({Key(kWordKnown, arc.next, target), arc.labels, cost + ahead.cost});
    } else if (ahead.cost != kInfiniteCost) {
      arcs.push_back({Key(kInsideWord, arc.next, grammar_state), arc.labels, cost + ahead.cost});
    }
  }
  for (Arc& arc : arcs) {
    if (ModeOf(arc.next) == kWordKnown) {
      arc.labels.word = grammar_.targets[static_cast<uint32_t>(arc.next)].word;
    }
  }
}

}  // namespace parley::speech

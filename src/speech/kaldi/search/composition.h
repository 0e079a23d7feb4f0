// Composes a lexicon with a grammar one state at a time.
//
// Inside a word, a state carries the summed probability of the words that it can still become, and
// moves on in the grammar as soon as only one is left. The result is the graph that OpenFst's
// label-lookahead filters give, which is what the beams of Vosk's models are set for. A key holds
// all that defines a state, so no table of states is needed and none has to be kept.
#pragma once

#include <optional>
#include <vector>

#include "speech/kaldi/search/grammar.h"
#include "speech/kaldi/search/graph.h"
#include "speech/kaldi/search/lexicon.h"

namespace parley::speech {

// Immutable.
class Composition {
 public:
  static constexpr size_t kMaxLexiconStates = size_t{1} << 29;

  Composition(const Lexicon& lexicon, const Grammar& grammar)
      : lexicon_(lexicon), grammar_(grammar) {}

  StateKey start() const { return Key(kBetweenWords, 0, 0); }

  // Starts to fetch what these states' expansions read, so that their cache misses overlap.
  void Prefetch(std::span<const StateKey> keys) const;

  // Replaces `arcs` with those of the state, and returns its final cost.
  float Expand(StateKey key, std::vector<Arc>& arcs) const;

 private:
  enum Mode : uint8_t {
    kBetweenWords,  // the grammar may back off
    kInsideWord,    // several words are possible
    kWordKnown,     // the key names a GrammarTarget, whose cost and word are already out
  };

  // The grammar's arcs that a lexicon state can reach.
  struct Lookahead {
    // All of them lie in [first, last), so the state's successors need look no further.
    uint32_t first = 0;
    uint32_t last = 0;
    float cost = 0;
    bool one_word = false;
  };

  static Mode ModeOf(StateKey key);
  StateKey Key(Mode mode, uint32_t lexicon_state, uint32_t grammar_index) const;
  Lookahead LookAhead(uint32_t lexicon_state, uint32_t grammar_state,
                      const Lookahead& within) const;
  void ExpandKnownWord(uint32_t lexicon_state, uint32_t target, std::vector<Arc>& arcs) const;
  void ExpandOpenWord(uint32_t lexicon_state, uint32_t grammar_state, const Lookahead& paid,
                      std::vector<Arc>& arcs) const;

  Lexicon lexicon_;
  Grammar grammar_;
};

// All the states that a composition can reach, as the blocks of a StaticGraph. Gives nothing if
// they would be more than `max_words`.
std::optional<std::vector<uint32_t>> ExpandWhole(const Composition& composition, size_t max_words);

// The states with the cheapest paths from the start, the cheapest first, until they fill
// `max_words`. Each is its key and then its block.
std::vector<uint32_t> ExpandLikeliest(const Composition& composition, size_t max_words);

}  // namespace parley::speech

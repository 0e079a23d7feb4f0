// The tokens that a search finds in a window, and the words that they spell.
#pragma once

#include <span>
#include <vector>

#include "speech/stream/span_model.h"
#include "speech/whisper/tokens.h"

namespace parley::speech::whisper {

// Times are seconds from the start of the window.
struct TimedToken {
  TokenId id = 0;
  float probability = 0;
  double start = 0;
  double end = 0;
};

struct TimedSegment {
  // By Whisper's timestamps, which are rough. A segment that was broken off ends at 0.
  double start = 0;
  double end = 0;
  std::vector<TimedToken> tokens;  // at least one
};

struct Hypothesis {
  int language = 0;
  float language_probability = 1;
  float no_speech_probability = 0;
  float mean_log_probability = 0;
  std::vector<TimedSegment> segments;
};

// Joins tokens into words, each with the punctuation that touches it. In a script without spaces,
// each token that begins a character begins a word. A word's times and confidence are those of its
// tokens with letters or digits.
std::vector<Word> ToWords(std::span<const TimedToken> tokens, const text::Tokenizer& tokenizer);

// The words of each segment. There are none if Whisper seems to have hallucinated them.
SpanHypothesis ToSpanHypothesis(const Hypothesis& hypothesis, const text::Tokenizer& tokenizer);

}  // namespace parley::speech::whisper

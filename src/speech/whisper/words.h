#pragma once

#include <span>
#include <vector>

#include "parley/transcript.h"
#include "speech/whisper/hearing.h"

namespace parley::speech::whisper {

// Joins tokens into words, each with the punctuation that touches it. In a script without spaces,
// each token that begins a character begins a word. A word's times and confidence are those of its
// tokens with letters or digits.
std::vector<Word> ToWords(std::span<const HeardToken> heard, const text::Tokenizer& tokenizer);

}  // namespace parley::speech::whisper

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace parley::voice {

// The words of a transcript, without marks of noise: "[unk]", "<noise>", "(door slams)" or "...".
// Where a script has no spaces, each character counts.
int CountWords(std::string_view text);

// As CountWords, without the sounds by which a listener shows attention, such as "mm-hm".
int CountWordsButFillers(std::string_view text);

// The whole words among the first `bytes` of the text.
std::string_view WholeWords(std::string_view text, size_t bytes);

// Adds an utterance to a turn, unless it has no words.
void AppendUtterance(std::string_view utterance, std::string& turn);

}  // namespace parley::voice

#pragma once

#include <string>
#include <string_view>

namespace parley::voice {

// The words of a transcript, without marks of noise: "[unk]", "<noise>", "(door slams)" or "...".
// Where a script has no spaces, each character counts.
int CountWords(std::string_view text);

// Adds an utterance to a turn, unless it has no words.
void AppendUtterance(std::string_view utterance, std::string& turn);

}  // namespace parley::voice

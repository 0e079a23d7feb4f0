// Parakeet does not tell the language that it hears, but the commonest words of its text do.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "parley/transcript.h"

namespace parley::speech::conformer {

// The 25 of parakeet-tdt-0.6b-v3.
std::vector<std::string> EuropeanLanguages();

// One of those, and 1 if the words leave no doubt of it or else 0.5. `likely` wins a close call,
// and may be empty. Without it, words that tell nothing give an empty language and 0.
std::pair<std::string, float> GuessLanguage(std::span<const Word> words, const std::string& likely);

}  // namespace parley::speech::conformer

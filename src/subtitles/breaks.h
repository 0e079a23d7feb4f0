// Where text may be broken into cues and lines, and how wide it is.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "parley/transcript.h"

namespace parley::subtitles {

// How firmly two words belong together.
enum class Bond {
  kNone,
  kLikely,  // capitalised words in a row, or a number and what it counts
  kFirm,    // a title or an initial and its name, or a lone mark and its word, as in French
};

struct Break {
  Bond bond = Bond::kNone;
  // 1 after a sentence, 0.5 after a clause, and otherwise 0.
  double punctuation = 0;
};

// The break between two words, which are not empty.
Break BreakBetween(std::string_view before, std::string_view after);

// The break before each word. This also sees names with a particle, such as "Vincent van Gogh".
std::vector<Break> BreaksBefore(std::span<const Word> words);

// A wide character, as in Chinese, counts twice.
int Columns(std::string_view utf8);

}  // namespace parley::subtitles

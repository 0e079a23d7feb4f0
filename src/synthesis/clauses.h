// Where text that may still be growing can be cut for speaking.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/errors.h"

namespace parley::synthesis {

// A clause without punctuation is cut at the last space within this many bytes.
inline constexpr size_t kMaxClauseBytes = 200;

struct Clause {
  size_t bytes = 0;  // with the space before it, its punctuation, and closing quotes
  char mark = 0;     // the punctuation as a voice knows it: one of ",;:.?!", or none
  bool ends_sentence = false;
};

// The clause that starts the UTF-8 text, if its end has come. With `last`, no more text follows, so
// only an empty text has none.
std::optional<Clause> FirstClause(std::string_view text, bool last);

// The length of the clauses whose ends have come.
size_t SpeakableBytes(std::string_view text);

// The error for a user whose whole text gave no sound.
inline absl::Status NothingToSay() {
  return Blame("text", Invalid("the text has nothing to pronounce; give it some words"));
}

}  // namespace parley::synthesis

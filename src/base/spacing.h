#pragma once

#include <string_view>

#include "parley/transcript.h"

namespace parley {

// What goes between an utterance's text and the one before it.
inline std::string_view SpaceBefore(const Transcript& utterance) {
  return !utterance.words.empty() && utterance.words.front().attached ? "" : " ";
}

}  // namespace parley

// Results in Vosk's own layout, since some clients search the text instead of parsing it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "parley/transcript.h"

namespace parley::frontend::vosk {

struct Shape {
  bool words = true;
  bool alternatives = false;
};

std::string PartialReply(std::string_view text);

// The utterances as one. Their alternatives differ in the last utterance that has words.
std::string FinalReply(std::span<const Transcript> utterances, Shape shape);

}  // namespace parley::frontend::vosk

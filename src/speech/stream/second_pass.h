#pragma once

#include <memory>

#include "parley/recognizer.h"

namespace parley::speech {

// A stream keeps the audio of its open utterance. Past this length, the next chunk closes it.
inline constexpr int kMaxSecondPassSeconds = 60;

// `first` gives the partial results and finds the endpoints. `second` decodes each utterance in
// which `first` found words, and gives its final result.
std::unique_ptr<Recognizer> WithSecondPass(std::unique_ptr<Recognizer> first,
                                           std::unique_ptr<Recognizer> second);

}  // namespace parley::speech

// Which tokens may come next. Whisper writes each segment as a timestamp, text and a timestamp.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "speech/whisper/tokens.h"

namespace parley::speech::whisper {

struct Choice {
  TokenId token = 0;
  float log_probability = 0;
};

// The logarithm of the sum of the exponentials. It turns NaN into minus infinity.
float LogSum(std::span<float> logits);

// From one to `count` of the likeliest tokens that may follow `written`, the likeliest first. It
// changes the logits.
std::vector<Choice> Choose(const Tokens& tokens, std::span<const Choice> written,
                           std::span<float> logits, size_t count);

// If the text ends by saying one thing again and again: how many of `written` reach to the end of
// the first time. Otherwise 0.
size_t FindLoop(const Tokens& tokens, std::span<const Choice> written);

}  // namespace parley::speech::whisper

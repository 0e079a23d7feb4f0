// Which tokens may come next. Whisper writes each segment as a timestamp, text and a timestamp.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "speech/whisper/tokens.h"

namespace parley::speech::whisper {

struct ScoredToken {
  TokenId token = 0;
  float log_probability = 0;
};

// From one to `count` of the likeliest tokens that may follow `decoded`, the likeliest first. It
// changes the logits.
std::vector<ScoredToken> TopTokens(const Tokens& tokens, std::span<const ScoredToken> decoded,
                                   std::span<float> logits, size_t count);

// If the text ends in a repetition loop, how many of `decoded` reach to the end of its first round.
// Otherwise 0.
size_t FindLoop(const Tokens& tokens, std::span<const ScoredToken> decoded);

}  // namespace parley::speech::whisper

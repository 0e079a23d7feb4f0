// Parts of an answer, as OpenAI's API spells them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "parley/engine.h"

namespace parley::serving {

// "stop", "length" or "tool_calls"; empty while the candidate goes on.
std::string_view FinishName(FinishReason reason, bool called = false);

// Seven digits, or null if the number is not finite.
std::string JsonNumber(double number);

// A list with each token's text, bytes and log-probability, and those of its likeliest rivals.
std::string ScoresJson(const Engine& engine, std::span<const TokenScores> scores);

// The text of a prompt that came as token ids, as valid UTF-8.
std::string Detokenize(const Engine& engine, std::span<const TokenId> tokens);

}  // namespace parley::serving

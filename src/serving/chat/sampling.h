// Sampling settings, by the names that vLLM and OpenAI give them. Each function sets what is named
// and leaves the rest. The engine checks the ranges.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "json/json.h"
#include "parley/generation.h"
#include "serving/parameter_value.h"

namespace parley::serving {

// vLLM's and OpenAI's default for a plain completion, which a model may never end by itself.
inline constexpr int kCompletionTokens = 16;

bool IsSamplingKey(std::string_view name);

// The keys that generation_config.json can suggest, and that this JSON object does not give.
std::vector<std::string_view> LeftOutSamplingKeys(const Json& request);
// Copies the settings with such keys.
void TakeSuggested(const Sampling& suggested, std::span<const std::string_view> keys,
                   Sampling& sampling);

// Reads one setting. An error blames the key.
absl::Status ReadSamplingValue(std::string_view key, const Json& value, DecodeOptions& options);
// Refuses options whose log-probabilities would make a response too large. The next two call it.
absl::Status CheckScoreCount(const DecodeOptions& options);

// A JSON object of settings. `what` names it in errors.
absl::Status ReadSamplingJson(std::string_view json, std::string_view what, DecodeOptions& options);
// A list or an object comes as JSON in a string. Parameters with other names are passed over.
absl::Status ReadSamplingParameters(const Parameters& parameters, DecodeOptions& options);

}  // namespace parley::serving

// The JSON that language models are given.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "parley/generation.h"
#include "serving/request.h"

namespace parley::serving {

// Each sets what is named, and leaves the rest. The engine checks the ranges.
absl::Status ReadSamplingJson(std::string_view json, DecodeOptions& options);
// A list or an object comes as JSON in a string. Other parameters are passed over.
absl::Status ReadSamplingParameters(std::span<const std::pair<std::string, Parameter>> parameters,
                                    DecodeOptions& options);

bool IsSamplingKey(std::string_view name);

// The members of a JSON object: strings as they are, and other values as JSON. `what` names it.
absl::StatusOr<std::map<std::string, std::string>> ReadJsonMembers(std::string_view what,
                                                                   std::string_view json);

}  // namespace parley::serving

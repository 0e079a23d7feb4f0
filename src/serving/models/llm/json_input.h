// Clients' JSON. This header is slow to compile, so keep it out of other headers.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/status/status.h"
#include "serving/parameter_value.h"

namespace parley::serving {

// Ordered, since an answer has its properties in the order of its schema.
using Json = nlohmann::ordered_json;

// `what` names the text in errors.
absl::Status ParseJson(std::string_view what, std::string_view text, Json& json,
                       size_t max_bytes = kMaxJsonParameterBytes);
absl::Status ParseJsonObject(std::string_view what, std::string_view text, Json& json);

}  // namespace parley::serving

// Clients' JSON. This header is slow to compile, so keep it out of other headers.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::frontend {

// It keeps the order of keys, which a schema's properties need.
using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonDepth = 100;
inline constexpr size_t kMaxJsonValues = size_t{1} << 20;

// `what` names the text in errors, as "the body" does.
absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view what,
                                     size_t max_values = kMaxJsonValues);

// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string JsonText(const Json& value);

// Null if `object` is no object, or if the member is missing or null.
const Json* Member(const Json& object, std::string_view key);

}  // namespace parley::frontend

// Bounded parsing of clients' JSON. This header is slow to compile, so keep it out of other
// headers.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "json/limits.h"

namespace parley {

// Keeps the order of keys, since generated JSON follows the order of a schema's properties.
using Json = nlohmann::ordered_json;

// Fails with INVALID_ARGUMENT if the text is malformed or passes a limit. `what` names the text in
// errors, such as "the body".
absl::StatusOr<Json> ParseJson(std::string_view text, std::string_view what,
                               const JsonLimits& limits = {});
absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view what,
                                     const JsonLimits& limits = {});

// The value on one line. Bytes that are not UTF-8 become U+FFFD.
std::string JsonText(const Json& value);
// A string's own text, or any other value as JSON.
inline std::string PlainText(const Json& value) {
  return value.is_string() ? value.get<std::string>() : JsonText(value);
}

// The items of a list of strings, or nothing for any other value.
std::optional<std::vector<std::string>> StringsOf(const Json& value);

// The member `key`, or nullptr if it is missing or null, or if `object` is not an object.
const Json* Member(const Json& object, std::string_view key);

}  // namespace parley

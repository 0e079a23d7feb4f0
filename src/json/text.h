// Writing JSON straight into strings, and reading small values, without the parser's slow header.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace parley {

// A JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
void AppendJsonString(std::string_view text, std::string& json);
std::string JsonString(std::string_view text);
inline std::string JsonStringOrNull(std::string_view text) {
  return text.empty() ? "null" : JsonString(text);
}
std::string JsonStrings(std::span<const std::string> texts);

// A list with an object for each item. `members` gives the text between an object's braces.
template <typename Items, typename Members>
std::string JsonObjects(const Items& items, const Members& members) {
  std::string json = "[";
  for (const auto& item : items) {
    absl::StrAppend(&json, json.size() == 1 ? "{" : ",{", members(item), "}");
  }
  json += ']';
  return json;
}

// A list of strings, or nothing for any other text.
std::optional<std::vector<std::string>> ParseJsonStrings(std::string_view json);

// An object whose values are numbers, or nothing for any other text.
std::optional<std::map<std::string, float>> ParseJsonWeights(std::string_view json);

// The members of an object: strings as they are, and other values as JSON. `what` names the text in
// errors.
absl::StatusOr<std::map<std::string, std::string>> ParseJsonMembers(std::string_view json,
                                                                    std::string_view what);

}  // namespace parley

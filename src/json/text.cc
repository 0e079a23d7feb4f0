#include "json/text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "json/json.h"

namespace parley {

void AppendJsonString(std::string_view text, std::string& json) {
  const auto is_plain = [](unsigned char c) {
    return c >= ' ' && c < 127 && c != '"' && c != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) {
    absl::StrAppend(&json, "\"", text, "\"");
  } else {
    json += JsonText(text);
  }
}

std::string JsonString(std::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

std::string JsonStrings(std::span<const std::string> texts) {
  const auto append = [](std::string* json, const std::string& text) {
    AppendJsonString(text, *json);
  };
  return absl::StrCat("[", absl::StrJoin(texts, ",", append), "]");
}

std::optional<std::vector<std::string>> ParseJsonStrings(std::string_view json) {
  return StringsOf(ParseJson(json, "").value_or(Json()));
}

std::optional<std::map<std::string, float>> ParseJsonWeights(std::string_view json) {
  // A list of boosts may have more keys than ParseJson allows, and their order does not count.
  const auto object = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return std::nullopt;
  std::map<std::string, float> weights;
  for (const auto& [name, weight] : object.items()) {
    if (!weight.is_number()) return std::nullopt;
    weights[name] = weight.get<float>();
  }
  return weights;
}

absl::StatusOr<std::map<std::string, std::string>> ParseJsonMembers(std::string_view json,
                                                                    std::string_view what) {
  PARLEY_ASSIGN_OR_RETURN(const Json object, ParseJsonObject(json, what));
  std::map<std::string, std::string> members;
  for (const auto& [key, value] : object.items()) members[key] = PlainText(value);
  return members;
}

}  // namespace parley

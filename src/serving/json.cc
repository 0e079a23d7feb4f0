#include "serving/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"

namespace parley::serving {
namespace {

nlohmann::json Parse(std::string_view json) {
  return nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
}

}  // namespace

void AppendJsonString(std::string_view text, std::string& json) {
  const auto is_plain = [](unsigned char c) {
    return c >= ' ' && c < 127 && c != '"' && c != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) {
    absl::StrAppend(&json, "\"", text, "\"");
  } else {
    json += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

std::optional<std::vector<std::string>> ParseJsonStrings(std::string_view json) {
  const nlohmann::json list = Parse(json);
  if (!list.is_array()) return std::nullopt;
  std::vector<std::string> strings;
  for (const nlohmann::json& item : list) {
    if (!item.is_string()) return std::nullopt;
    strings.push_back(item.get<std::string>());
  }
  return strings;
}

std::optional<std::map<std::string, float>> ParseJsonWeights(std::string_view json) {
  const nlohmann::json object = Parse(json);
  if (!object.is_object()) return std::nullopt;
  std::map<std::string, float> weights;
  for (const auto& [name, weight] : object.items()) {
    if (!weight.is_number()) return std::nullopt;
    weights[name] = weight.get<float>();
  }
  return weights;
}

}  // namespace parley::serving

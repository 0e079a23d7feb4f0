#include "serving/models/llm/parse_json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/blame.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/models/llm/json_input.h"

namespace parley::serving {
namespace {

constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxKeys = 4096;
constexpr size_t kMaxValues = size_t{1} << 20;
// A key is compared with those before it in its object.
constexpr size_t kMaxKeyComparisons = size_t{1} << 24;
// Of the log-probabilities for one step of all candidates, which bounds a response's size.
constexpr int64_t kMaxScoresAStep = 128;

constexpr auto kKeys = std::to_array<std::string_view>(
    {"max_tokens", "n", "temperature", "top_k", "top_p", "min_p", "repetition_penalty",
     "presence_penalty", "frequency_penalty", "logit_bias", "seed", "stop", "stop_token_ids",
     "ignore_eos", "logprobs", "json_schema", "regex", "choice", "grammar"});

// Keys of vLLM's that work only with its default value.
constexpr auto kFixedKeys = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"best_of", "1"},
     {"min_tokens", "0"},
     {"length_penalty", "1"},
     {"use_beam_search", "false"},
     {"skip_special_tokens", "true"},
     {"include_stop_str_in_output", "false"}});

std::string TextOf(const Json& json) {
  return json.is_string() ? json.get<std::string>() : json.dump();
}

// vLLM's clients send numbers and booleans as strings too.
class Value {
 public:
  Value(std::string_view key, const Json& json) : key_(key), json_(json) {}

  absl::Status Read(float& out) const {
    if (absl::SimpleAtof(TextOf(json_), &out) && std::isfinite(out)) return absl::OkStatus();
    return Refuse("a finite number");
  }

  absl::Status Read(int& out) const {
    if (double number = 0; absl::SimpleAtod(TextOf(json_), &number) &&
                           std::abs(number) <= std::numeric_limits<int>::max() &&
                           number == std::floor(number)) {
      out = static_cast<int>(number);
      return absl::OkStatus();
    }
    return Refuse("a whole number of 32 bits");
  }

  absl::Status Read(uint64_t& out) const {
    if (int64_t number = 0; absl::SimpleAtoi(TextOf(json_), &number)) {
      out = number;
      return absl::OkStatus();
    }
    return absl::SimpleAtoi(TextOf(json_), &out) ? absl::OkStatus()
                                                 : Refuse("a whole number of 64 bits");
  }

  absl::Status Read(bool& out) const {
    return absl::SimpleAtob(TextOf(json_), &out) ? absl::OkStatus() : Refuse("true or false");
  }

  absl::Status Read(std::string& out) const {
    out = TextOf(json_);
    return json_.is_string() ? absl::OkStatus() : Refuse("a string");
  }

  template <typename T>
  absl::Status Read(std::vector<T>& out) const {
    if (!json_.is_array()) return Refuse("a list");
    for (const Json& item : json_) {
      PARLEY_RETURN_IF_ERROR(Value("an item of " + key_, item).Read(out.emplace_back()));
    }
    return absl::OkStatus();
  }

  absl::Status Read(std::map<TokenId, float>& out) const {
    if (!json_.is_object()) return Refuse(R"(an object of token ids and numbers, as {"17": -5})");
    for (const auto& [id, bias] : json_.items()) {
      TokenId token = 0;
      PARLEY_RETURN_IF_ERROR(Value("a key of " + key_, Json(id)).Read(token));
      PARLEY_RETURN_IF_ERROR(Value("a value of " + key_, bias).Read(out[token]));
    }
    return absl::OkStatus();
  }

  absl::Status Refuse(std::string_view expected) const {
    return Invalid(key_, " is ", Quote(TextOf(json_)), ", but must be ", expected);
  }

 private:
  const std::string key_;
  const Json& json_;
};

absl::Status ReadConstraint(std::string_view key, const Json& json, Constraint& constraint) {
  if (!std::holds_alternative<std::monostate>(constraint)) {
    return Invalid("only one of json_schema, regex, choice and grammar may be given");
  }
  const Value value(key, json);
  if (key == "regex") return value.Read(constraint.emplace<Regex>().text);
  if (key == "choice") return value.Read(constraint.emplace<Choice>().texts);
  if (key == "grammar") return value.Read(constraint.emplace<LarkGrammar>().text);
  constraint = JsonSchema{TextOf(json)};
  return absl::OkStatus();
}

absl::Status ReadOther(std::string_view key, const Json& json) {
  if (key == "stream") return absl::OkStatus();  // the input of that name decides
  for (const auto& [fixed, usual] : kFixedKeys) {
    if (key != fixed) continue;
    if (json == Json::parse(usual) || TextOf(json) == usual) return absl::OkStatus();
    return Value(key, json).Refuse(absl::StrCat(usual, ", since no other value is supported"));
  }
  return Invalid("sampling_parameters has the unknown key ", Quote(key), "; its keys are ",
                 absl::StrJoin(kKeys, ", "));
}

absl::Status ReadMember(std::string_view key, const Json& json, DecodeOptions& options) {
  if (json.is_null()) {
    if (key == "max_tokens") options.max_tokens.reset();
    return absl::OkStatus();
  }
  if (!IsSamplingKey(key)) return ReadOther(key, json);
  const Value value(key, json);
  Sampling& sampling = options.sampling;
  if (key == "max_tokens") return value.Read(options.max_tokens.emplace());
  if (key == "n") return value.Read(options.candidates);
  if (key == "temperature") return value.Read(sampling.temperature);
  if (key == "top_p") return value.Read(sampling.top_p);
  if (key == "min_p") return value.Read(sampling.min_p);
  if (key == "repetition_penalty") return value.Read(sampling.repetition_penalty);
  if (key == "presence_penalty") return value.Read(sampling.presence_penalty);
  if (key == "frequency_penalty") return value.Read(sampling.frequency_penalty);
  if (key == "logit_bias") return value.Read(sampling.bias);
  if (key == "seed") return value.Read(sampling.seed.emplace());
  if (key == "ignore_eos") return value.Read(options.ignore_end_tokens);
  if (key == "logprobs") return value.Read(options.log_probabilities.emplace());
  if (key == "stop") {
    return json.is_string() ? value.Read(options.stop_strings.emplace_back())
                            : value.Read(options.stop_strings);
  }
  if (key == "top_k") {
    PARLEY_RETURN_IF_ERROR(value.Read(sampling.top_k));
    if (sampling.top_k == -1) sampling.top_k = 0;  // vLLM's way to turn it off
    return absl::OkStatus();
  }
  if (key != "stop_token_ids") return ReadConstraint(key, json, options.constraint);
  if (!json.is_array()) return value.Refuse("a list of token ids, or of lists of them");
  for (const Json& stop : json) {
    std::vector<TokenId>& tokens = options.stop_sequences.emplace_back();
    const Value item("an item of stop_token_ids", stop);
    PARLEY_RETURN_IF_ERROR(stop.is_array() ? item.Read(tokens) : item.Read(tokens.emplace_back()));
  }
  return absl::OkStatus();
}

absl::Status CheckScoreCount(const DecodeOptions& options) {
  const int64_t count = options.candidates * (int64_t{options.log_probabilities.value_or(0)} + 1);
  if (!options.log_probabilities || count <= kMaxScoresAStep) return absl::OkStatus();
  return Blame("n",
               Invalid("n times (logprobs + 1) is ", count, "; the limit is ", kMaxScoresAStep));
}

}  // namespace

absl::Status ParseJson(std::string_view what, std::string_view text, Json& json, size_t max_bytes) {
  if (text.size() > max_bytes) {
    return Invalid(what, " has ", text.size(), " bytes; the limit is ", max_bytes);
  }
  std::vector<size_t> keys;  // of each open object or list
  size_t values = 0;
  size_t comparisons = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
      continue;
    }
    if (c == '[' || c == '{') keys.push_back(0);
    if (keys.size() > kMaxDepth) return Invalid(what, " nests deeper than ", kMaxDepth, " levels");
    if (keys.empty()) continue;
    if (c == ':') comparisons += keys.back()++;
    if (keys.back() > kMaxKeys)
      return Invalid(what, " has more than ", kMaxKeys, " keys in an object");
    if (c == ']' || c == '}') keys.pop_back();
    if (c == ',') ++values;
  }
  if (values > kMaxValues || comparisons > kMaxKeyComparisons) {
    return Invalid(what,
                   " has over a million values, or objects with thousands of keys; send fewer");
  }
  try {
    json = Json::parse(text);
    return absl::OkStatus();
  } catch (const Json::exception& error) {
    return Invalid(what, " is not valid JSON: ", Quote(error.what()));
  }
}

absl::Status ParseJsonObject(std::string_view what, std::string_view text, Json& json) {
  PARLEY_RETURN_IF_ERROR(ParseJson(what, text, json));
  if (!json.is_object()) return Invalid(what, " must be a JSON object, not ", json.type_name());
  return absl::OkStatus();
}

bool IsSamplingKey(std::string_view name) { return std::ranges::count(kKeys, name) > 0; }

absl::Status ReadSamplingJson(std::string_view json, DecodeOptions& options) {
  Json object;
  PARLEY_RETURN_IF_ERROR(ParseJsonObject("sampling_parameters", json, object));
  for (const auto& [key, value] : object.items()) {
    PARLEY_RETURN_IF_ERROR(Blame(key, ReadMember(key, value, options)));
  }
  return CheckScoreCount(options);
}

absl::Status ReadSamplingParameters(std::span<const std::pair<std::string, Parameter>> parameters,
                                    DecodeOptions& options) {
  for (const auto& [key, parameter] : parameters) {
    if (!IsSamplingKey(key)) continue;
    Json json = std::visit([](const auto& value) { return Json(value); }, parameter);
    if (const auto* text = std::get_if<std::string>(&parameter)) {
      if (key == "logit_bias" || key == "stop_token_ids" || key == "choice" ||
          (key == "stop" && text->starts_with("[\""))) {
        PARLEY_RETURN_IF_ERROR(ParseJson(key, *text, json));
      }
    }
    PARLEY_RETURN_IF_ERROR(ReadMember(key, json, options));
  }
  return CheckScoreCount(options);
}

absl::StatusOr<std::map<std::string, std::string>> ReadJsonMembers(std::string_view what,
                                                                   std::string_view json) {
  Json object;
  PARLEY_RETURN_IF_ERROR(ParseJsonObject(what, json, object));
  std::map<std::string, std::string> members;
  for (const auto& [key, value] : object.items()) members[key] = TextOf(value);
  return members;
}

}  // namespace parley::serving

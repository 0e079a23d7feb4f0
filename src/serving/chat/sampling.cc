#include "serving/chat/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"

namespace parley::serving {
namespace {

constexpr JsonLimits kSamplingLimits{.depth = 64};
// The most log-probabilities in one step of all candidates, which bounds a response's size.
constexpr int64_t kMaxScoresAStep = 128;

constexpr auto kKeys = std::to_array<std::string_view>({"max_tokens",
                                                        "n",
                                                        "temperature",
                                                        "top_k",
                                                        "top_p",
                                                        "min_p",
                                                        "repetition_penalty",
                                                        "presence_penalty",
                                                        "frequency_penalty",
                                                        "logit_bias",
                                                        "seed",
                                                        "stop",
                                                        "stop_token_ids",
                                                        "ignore_eos",
                                                        "logprobs",
                                                        "json_schema",
                                                        "regex",
                                                        "choice",
                                                        "grammar",
                                                        "thinking_token_budget"});

// Keys of vLLM's that work only with its default value.
constexpr auto kFixedKeys = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"best_of", "1"},
     {"min_tokens", "0"},
     {"length_penalty", "1"},
     {"use_beam_search", "false"},
     {"skip_special_tokens", "true"},
     {"include_stop_str_in_output", "false"}});

// vLLM's clients send numbers and booleans as strings too.
class Value {
 public:
  Value(std::string_view key, const Json& json) : key_(key), json_(json) {}

  absl::Status Read(float& out) const {
    if (absl::SimpleAtof(PlainText(json_), &out) && std::isfinite(out)) return absl::OkStatus();
    return Refuse("a finite number");
  }

  absl::Status Read(int& out) const {
    if (double number = 0; absl::SimpleAtod(PlainText(json_), &number) &&
                           std::abs(number) <= std::numeric_limits<int>::max() &&
                           number == std::floor(number)) {
      out = static_cast<int>(number);
      return absl::OkStatus();
    }
    return Refuse("a whole number of 32 bits");
  }

  absl::Status Read(uint64_t& out) const {
    if (int64_t number = 0; absl::SimpleAtoi(PlainText(json_), &number)) {
      out = number;
      return absl::OkStatus();
    }
    return absl::SimpleAtoi(PlainText(json_), &out) ? absl::OkStatus()
                                                    : Refuse("a whole number of 64 bits");
  }

  absl::Status Read(bool& out) const {
    return absl::SimpleAtob(PlainText(json_), &out) ? absl::OkStatus() : Refuse("true or false");
  }

  absl::Status Read(std::string& out) const {
    out = PlainText(json_);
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
    return Invalid(key_, " is ", Quote(PlainText(json_)), ", but must be ", expected);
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
  constraint = JsonSchema{PlainText(json)};
  return absl::OkStatus();
}

absl::Status ReadOther(std::string_view key, const Json& json) {
  if (key == "stream") return absl::OkStatus();  // the input of that name decides
  for (const auto& [fixed, usual] : kFixedKeys) {
    if (key != fixed) continue;
    if (json == Json::parse(usual) || PlainText(json) == usual) return absl::OkStatus();
    return Value(key, json).Refuse(absl::StrCat(usual, ", since no other value is supported"));
  }
  return Invalid("the sampling settings have the unknown key ", Quote(key), "; their keys are ",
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
  if (key == "thinking_token_budget") return value.Read(options.max_reasoning_tokens.emplace());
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

}  // namespace

absl::Status CheckScoreCount(const DecodeOptions& options) {
  const int64_t count = options.candidates * (int64_t{options.log_probabilities.value_or(0)} + 1);
  if (!options.log_probabilities || count <= kMaxScoresAStep) return absl::OkStatus();
  return Blame("n",
               Invalid("n times (logprobs + 1) is ", count, "; the limit is ", kMaxScoresAStep));
}

bool IsSamplingKey(std::string_view name) { return std::ranges::count(kKeys, name) > 0; }

std::vector<std::string_view> LeftOutSamplingKeys(const Json& request) {
  std::vector<std::string_view> keys = {"temperature", "top_k", "top_p", "min_p",
                                        "repetition_penalty"};
  std::erase_if(keys, [&](std::string_view key) { return Member(request, key) != nullptr; });
  return keys;
}

void TakeSuggested(const Sampling& suggested, std::span<const std::string_view> keys,
                   Sampling& sampling) {
  for (const std::string_view key : keys) {
    if (key == "temperature") sampling.temperature = suggested.temperature;
    if (key == "top_k") sampling.top_k = suggested.top_k;
    if (key == "top_p") sampling.top_p = suggested.top_p;
    if (key == "min_p") sampling.min_p = suggested.min_p;
    if (key == "repetition_penalty") sampling.repetition_penalty = suggested.repetition_penalty;
  }
}

absl::Status ReadSamplingValue(std::string_view key, const Json& value, DecodeOptions& options) {
  return Blame(key, ReadMember(key, value, options));
}

absl::Status ReadSamplingJson(std::string_view json, std::string_view what,
                              DecodeOptions& options) {
  PARLEY_RETURN_IF_ERROR(CheckJsonSize(what, json.size()));
  PARLEY_ASSIGN_OR_RETURN(const Json object, ParseJsonObject(json, what, kSamplingLimits));
  for (const auto& [key, value] : object.items()) {
    PARLEY_RETURN_IF_ERROR(ReadSamplingValue(key, value, options));
  }
  return CheckScoreCount(options);
}

absl::Status ReadSamplingParameters(const Parameters& parameters, DecodeOptions& options) {
  for (const auto& [key, parameter] : parameters) {
    if (!IsSamplingKey(key)) continue;
    Json json = std::visit([](const auto& value) { return Json(value); }, parameter);
    if (const auto* text = std::get_if<std::string>(&parameter)) {
      if (key == "logit_bias" || key == "stop_token_ids" || key == "choice" ||
          (key == "stop" && text->starts_with("[\""))) {
        PARLEY_RETURN_IF_ERROR(CheckJsonSize(key, text->size()));
        PARLEY_ASSIGN_OR_RETURN(json, ParseJson(*text, key, kSamplingLimits));
      }
    }
    PARLEY_RETURN_IF_ERROR(ReadSamplingValue(key, json, options));
  }
  return CheckScoreCount(options);
}

}  // namespace parley::serving

#include "frontend/openai/text/read_request.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include "base/status_macros.h"
#include "frontend/common/requests.h"
#include "frontend/openai/text/field.h"
#include "frontend/openai/text/read_messages.h"
#include "parley/generation.h"

namespace parley::frontend::openai {
namespace {

constexpr int kMost = std::numeric_limits<int>::max();
constexpr int kMaxChoices = 128;  // of all prompts
constexpr size_t kMaxSamplingBytes = 1'000'000;
constexpr int kPlainTokens = 16;  // OpenAI's default for a plain completion

constexpr auto kCommonKeys = std::to_array<std::string_view>({"model",
                                                              "stream",
                                                              "stream_options",
                                                              "n",
                                                              "max_tokens",
                                                              "logprobs",
                                                              "stop",
                                                              "seed",
                                                              "temperature",
                                                              "top_p",
                                                              "top_k",
                                                              "min_p",
                                                              "repetition_penalty",
                                                              "presence_penalty",
                                                              "frequency_penalty",
                                                              "logit_bias",
                                                              "stop_token_ids",
                                                              "ignore_eos",
                                                              "response_format",
                                                              "json_schema",
                                                              "regex",
                                                              "choice",
                                                              "grammar"});
constexpr auto kChatKeys =
    std::to_array<std::string_view>({"messages", "max_completion_tokens", "top_logprobs", "tools",
                                     "tool_choice", "parallel_tool_calls", "chat_template_kwargs"});
constexpr auto kPlainKeys = std::to_array<std::string_view>({"prompt", "echo", "special_tokens"});

// These could not change an answer.
using Type = Json::value_t;
constexpr auto kIgnoredKeys =
    std::to_array<std::pair<std::string_view, Type>>({{"user", Type::string},
                                                      {"store", Type::boolean},
                                                      {"metadata", Type::object},
                                                      {"service_tier", Type::string},
                                                      {"safety_identifier", Type::string},
                                                      {"prompt_cache_key", Type::string},
                                                      {"prompt_cache_retention", Type::string},
                                                      {"prompt_cache_options", Type::object},
                                                      {"prediction", Type::object}});

// These work only with the value that asks for nothing.
constexpr auto kFixedKeys =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"modalities", R"(["text"])"},
                                                                  {"reasoning_effort", R"("none")"},
                                                                  {"verbosity", R"("medium")"},
                                                                  {"best_of", "1"},
                                                                  {"suffix", R"("")"}});

absl::Status CheckKey(TextApi api, std::string_view key, const Field& field) {
  const auto among = [&](std::span<const std::string_view> keys) {
    return std::ranges::count(keys, key) > 0;
  };
  if (!field.given() || among(kCommonKeys) ||
      (api == TextApi::kChat ? among(kChatKeys) : among(kPlainKeys))) {
    return absl::OkStatus();
  }
  for (const auto& [ignored, type] : kIgnoredKeys) {
    if (key != ignored) continue;
    return field.Expect(field.json().type() == type,
                        absl::StrCat("a JSON ", Json(type).type_name()));
  }
  for (const auto& [fixed, value] : kFixedKeys) {
    if (key != fixed) continue;
    return field.Expect(JsonText(field.json()) == value,
                        absl::StrCat(value, ", since nothing else is supported"));
  }
  const bool old_tools = key == "functions" || key == "function_call";
  return WithCode(
      WithParam(serving::Invalid("the field ", serving::Quote(key), " is not supported here; ",
                                 old_tools ? "use tools and tool_choice" : "leave it out"),
                serving::Shorten(key, 100)),
      "unsupported_parameter");
}

// For a value that the model checks further. Each prompt gets a copy, so its size is checked here.
absl::Status PassOn(const Field& field, const char* key, Json& sampling) {
  if (!field.given()) return absl::OkStatus();
  sampling[key] = field.json();
  if (JsonText(sampling).size() <= kMaxSamplingBytes) return absl::OkStatus();
  return field.Fault(
      absl::StrCat("takes the sampling fields past ", kMaxSamplingBytes, " bytes; shorten it"));
}

// The defaults are OpenAI's, and not the checkpoint's.
absl::Status ReadSampler(const Field& body, Json& sampling) {
  struct Number {
    const char* key;
    double usual;
    double least;
    double most;
  };
  for (const auto& [key, usual, least, most] :
       {Number{"temperature", 1, 0, 2}, Number{"top_p", 1, 0, 1}, Number{"min_p", 0, 0, 1},
        Number{"repetition_penalty", 1, 0.01, 100}, Number{"presence_penalty", 0, -2, 2},
        Number{"frequency_penalty", 0, -2, 2}}) {
    PARLEY_RETURN_IF_ERROR(body[key].CheckNumber(least, most));
    sampling[key] = body[key].given() ? body[key].json().get<double>() : usual;
  }
  int top_k = 0;
  PARLEY_RETURN_IF_ERROR(body["top_k"].Read(-1, kMost, top_k));
  sampling["top_k"] = top_k;
  const Field seed = body["seed"];
  PARLEY_RETURN_IF_ERROR(
      seed.Expect(!seed.given() || seed.json().is_number_integer(), "a whole number"));
  const Field bias = body["logit_bias"];
  PARLEY_RETURN_IF_ERROR(bias.CheckObject());
  if (bias.given() && !std::ranges::all_of(bias.json(), [](const Json& each) {
        return each.is_number() && std::abs(each.get<double>()) <= 100;
      })) {
    return bias.Fault("must give each token id a number from -100 to 100");
  }
  bool ignore_eos = false;
  PARLEY_RETURN_IF_ERROR(body["ignore_eos"].Read(ignore_eos));
  for (const char* key : {"seed", "logit_bias", "stop", "stop_token_ids", "ignore_eos"}) {
    PARLEY_RETURN_IF_ERROR(PassOn(body[key], key, sampling));
  }
  // Clients send what their user has left blank.
  if (const auto stop = sampling.find("stop"); stop != sampling.end()) {
    if (stop->is_string()) *stop = Json::array({*stop});
    if (stop->is_array()) std::erase(stop->get_ref<Json::array_t&>(), "");
  }
  return absl::OkStatus();
}

absl::Status ReadConstraint(const Field& body, Json& sampling, std::string& param) {
  const Field format = body["response_format"];
  PARLEY_RETURN_IF_ERROR(format.CheckObject());
  const std::string_view type = format.given() ? format["type"].text() : "text";
  PARLEY_RETURN_IF_ERROR(
      format["type"].Expect(type == "text" || type == "json_object" || type == "json_schema",
                            "text, json_object or json_schema"));
  if (type != "text") {
    param = "response_format";
    sampling["json_schema"]["type"] = "object";
  }
  if (type == "json_schema") {
    const Field wrapper = format["json_schema"];
    PARLEY_RETURN_IF_ERROR(wrapper.Expect(wrapper.is_object(), "an object with a schema"));
    PARLEY_RETURN_IF_ERROR(
        wrapper["schema"].Expect(wrapper["schema"].is_object(), "a JSON Schema"));
    PARLEY_RETURN_IF_ERROR(PassOn(wrapper["schema"], "json_schema", sampling));
  }
  for (const char* key : {"json_schema", "regex", "choice", "grammar"}) {
    if (!body[key].given()) continue;
    if (!param.empty())
      return body[key].Fault(absl::StrCat("conflicts with ", param, "; give one of them"));
    param = key;
    PARLEY_RETURN_IF_ERROR(PassOn(body[key], key, sampling));
  }
  return absl::OkStatus();
}

absl::Status ReadShape(const Field& body, ReplyShape& shape) {
  PARLEY_RETURN_IF_ERROR(body["n"].Read(1, DecodeOptions::kMaxCandidates, shape.candidates));
  PARLEY_RETURN_IF_ERROR(body["stream"].Read(shape.stream));
  PARLEY_RETURN_IF_ERROR(body["stream_options"].CheckObject());
  PARLEY_RETURN_IF_ERROR(body["stream_options"]["include_usage"].Read(shape.stream_usage));
  return body["echo"].Read(shape.echo);
}

serving::Tensor BoolInput(std::string name, bool value) {
  return {std::move(name), serving::DataType::kBool, {1}, serving::BytesOf(value)};
}

serving::Request NewRequest(const ReplyShape& shape, const Json& sampling, bool stream, bool echo) {
  serving::Request request{.outputs = {"text_output", "finish_reason", "num_input_tokens",
                                       "num_cached_tokens", "num_output_tokens"}};
  if (shape.logprobs) request.outputs.emplace_back("token_logprobs");
  request.inputs = {BytesInput({}, "sampling_parameters", JsonText(sampling)),
                    BoolInput("stream", stream), BoolInput("exclude_input_in_output", !echo)};
  return request;
}

absl::Status ReadChat(const Field& body, Json& sampling, TextRequest& read) {
  ReplyShape& shape = read.shape;
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    int most = 0;
    PARLEY_RETURN_IF_ERROR(body[key].Read(1, kMost, most));
    if (most > 0) sampling["max_tokens"] = most;
  }
  int likeliest = 0;
  PARLEY_RETURN_IF_ERROR(body["logprobs"].Read(shape.logprobs));
  PARLEY_RETURN_IF_ERROR(body["top_logprobs"].Read(0, DecodeOptions::kMaxAlternatives, likeliest));
  if (likeliest > 0 && !shape.logprobs)
    return body["top_logprobs"].Fault("needs logprobs to be true");
  if (shape.logprobs) sampling["logprobs"] = likeliest;

  serving::Request& request =
      read.requests.emplace_back(NewRequest(shape, sampling, shape.stream, false));
  shape.prompts.emplace_back();
  PARLEY_RETURN_IF_ERROR(ReadMessages(body["messages"], request));
  PARLEY_ASSIGN_OR_RETURN(shape.may_call, ReadTools(body, request));
  if (shape.may_call) {
    request.outputs.emplace_back("tool_calls");
    if (read.constraint_param.empty()) read.constraint_param = "tools";
  }
  const Field variables = body["chat_template_kwargs"];
  if (variables.given())
    request.parameters.emplace_back("template_variables", JsonText(variables.json()));
  return variables.CheckObject();
}

absl::StatusOr<serving::Tensor> ReadPrompt(const Field& prompt) {
  PARLEY_RETURN_IF_ERROR(
      prompt.Expect(!prompt.text().empty() || (prompt.is_list() && prompt.size() > 0),
                    "some text, a list of token ids, or a list of either"));
  if (prompt.is_text()) return BytesInput({}, "text_input", prompt.text());
  serving::Tensor ids{
      "input_ids", serving::DataType::kInt32, {static_cast<int64_t>(prompt.size())}};
  for (size_t i = 0; i < prompt.size(); ++i) {
    const Field item = prompt.Item(i);
    int id = 0;
    PARLEY_RETURN_IF_ERROR(item.Expect(item.given(), "a token id"));
    PARLEY_RETURN_IF_ERROR(item.Read(0, kMost, id));
    ids.data += serving::BytesOf(id);
  }
  return ids;
}

absl::Status ReadPlain(const Field& body, Json& sampling, TextRequest& read) {
  ReplyShape& shape = read.shape;
  int most = kPlainTokens;
  PARLEY_RETURN_IF_ERROR(body["max_tokens"].Read(shape.echo ? 0 : 1, kMost, most));
  const bool unlimited = !body["max_tokens"].given() && body.json().contains("max_tokens");
  sampling["max_tokens"] = unlimited ? Json() : Json(most);
  int likeliest = 0;
  PARLEY_RETURN_IF_ERROR(body["logprobs"].Read(0, DecodeOptions::kMaxAlternatives, likeliest));
  shape.logprobs = body["logprobs"].given();
  if (shape.logprobs) sampling["logprobs"] = likeliest;
  bool special_tokens = false;
  PARLEY_RETURN_IF_ERROR(body["special_tokens"].Read(special_tokens));

  const Field all = body["prompt"];
  const bool several = all.is_list() && all.size() > 0 && !all.json()[0].is_number();
  const size_t count = several ? all.size() : 1;
  if (count * shape.candidates > kMaxChoices) {
    return all.Fault(absl::StrCat("and n ask for ", count * shape.candidates,
                                  " choices; the limit is ", kMaxChoices));
  }
  const bool scores_prompt = shape.echo && (shape.logprobs || most == 0);
  for (size_t i = 0; i < count; ++i) {
    const Field prompt = several ? all.Item(i) : all;
    PARLEY_ASSIGN_OR_RETURN(serving::Tensor input, ReadPrompt(prompt));
    // Only the model can spell tokens, and it tells of a prompt only with the whole answer.
    const bool spells = shape.echo && !prompt.is_text();
    serving::Request& request = read.requests.emplace_back(
        NewRequest(shape, sampling, shape.stream && !spells && !scores_prompt, spells));
    request.inputs.push_back(std::move(input));
    request.parameters = {{"markers", false}, {"special_tokens", special_tokens}};
    if (scores_prompt) request.outputs.emplace_back("prompt_logprobs");
    shape.prompts.emplace_back(prompt.text());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TextRequest> ReadTextRequest(TextApi api, std::string_view body) {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(body, "the body"));
  const Field fields(json);
  for (const auto& item : json.items()) {
    PARLEY_RETURN_IF_ERROR(CheckKey(api, item.key(), fields[item.key()]));
  }
  PARLEY_RETURN_IF_ERROR(fields["model"].CheckText());
  TextRequest read{.model = std::string(fields["model"].text()), .shape = {.api = api}};
  PARLEY_RETURN_IF_ERROR(ReadShape(fields, read.shape));
  Json sampling;
  sampling["n"] = read.shape.candidates;
  PARLEY_RETURN_IF_ERROR(ReadSampler(fields, sampling));
  PARLEY_RETURN_IF_ERROR(ReadConstraint(fields, sampling, read.constraint_param));
  PARLEY_RETURN_IF_ERROR(api == TextApi::kChat ? ReadChat(fields, sampling, read)
                                               : ReadPlain(fields, sampling, read));
  return read;
}

}  // namespace parley::frontend::openai

#include "frontend/openai/text/read_request.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/field.h"
#include "frontend/openai/text/read_messages.h"
#include "parley/generation.h"
#include "serving/chat/sampling.h"

namespace parley::frontend::openai {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();
constexpr int kMaxChoices = 128;  // of all prompts

// The keys of both APIs, beside the sampling keys.
constexpr auto kCommonKeys =
    std::to_array<std::string_view>({"model", "stream", "stream_options", "response_format"});
constexpr auto kChatKeys = std::to_array<std::string_view>(
    {"messages", "max_completion_tokens", "top_logprobs", "tools", "tool_choice",
     "parallel_tool_calls", "chat_template_kwargs", "reasoning_effort", "continue_final_message",
     "add_generation_prompt"});
constexpr auto kPlainKeys = std::to_array<std::string_view>({"prompt", "echo", "special_tokens"});

// Keys that could not change an answer.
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

// Keys that are accepted only with their default value.
constexpr auto kFixedKeys =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"modalities", R"(["text"])"},
                                                                  {"verbosity", R"("medium")"},
                                                                  {"best_of", "1"},
                                                                  {"suffix", R"("")"}});

absl::Status CheckKey(TextApi api, std::string_view key, const Field& field) {
  const auto among = [&](std::span<const std::string_view> keys) {
    return std::ranges::count(keys, key) > 0;
  };
  if (!field.given() || among(kCommonKeys) || serving::IsSamplingKey(key) ||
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
  return old_tools ? Unsupported(key, "use tools and tool_choice") : Unsupported(key);
}

// The options of an answer, which each prompt gets a copy of.
struct SamplingFields {
  // Reads the field as the sampling key `key`.
  absl::Status Add(const Field& field, std::string_view key) {
    const Json& value = field.json();
    bytes += JsonText(value).size();
    if (bytes > kMaxJsonParameterBytes) {
      return field.Fault(absl::StrCat("takes the sampling fields past ", kMaxJsonParameterBytes,
                                      " bytes; shorten it"));
    }
    return serving::ReadSamplingValue(key, value, options);
  }

  DecodeOptions options;
  size_t bytes = 0;
};

absl::Status ReadSampler(const Field& body, SamplingFields& sampling) {
  struct Range {
    const char* key;
    double least;
    double most;
  };
  for (const auto& [key, least, most] :
       {Range{"temperature", 0, 2}, Range{"top_p", 0, 1}, Range{"min_p", 0, 1},
        Range{"repetition_penalty", 0.01, 100}, Range{"presence_penalty", -2, 2},
        Range{"frequency_penalty", -2, 2}}) {
    PARLEY_RETURN_IF_ERROR(body[key].CheckNumber(least, most));
    if (body[key].given()) PARLEY_RETURN_IF_ERROR(sampling.Add(body[key], key));
  }
  PARLEY_RETURN_IF_ERROR(body["top_k"].CheckNumber(-1, kMaxInt, /*whole=*/true));
  PARLEY_RETURN_IF_ERROR(body["thinking_token_budget"].CheckNumber(0, kMaxInt, /*whole=*/true));
  PARLEY_RETURN_IF_ERROR(body["ignore_eos"].Read(sampling.options.ignore_end_tokens));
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
  for (const char* key :
       {"top_k", "seed", "logit_bias", "stop", "stop_token_ids", "thinking_token_budget"}) {
    if (body[key].given()) PARLEY_RETURN_IF_ERROR(sampling.Add(body[key], key));
  }
  // Clients send an empty stop string where their user has left the field blank.
  std::erase(sampling.options.stop_strings, "");
  return absl::OkStatus();
}

// `param` gets the field that has the constraint.
absl::Status ReadConstraint(const Field& body, SamplingFields& sampling, std::string& param) {
  const Field format = body["response_format"];
  PARLEY_RETURN_IF_ERROR(format.CheckObject());
  const std::string_view type = format.given() ? format["type"].text() : "text";
  PARLEY_RETURN_IF_ERROR(
      format["type"].Expect(type == "text" || type == "json_object" || type == "json_schema",
                            "text, json_object or json_schema"));
  if (type != "text") param = "response_format";
  if (type == "json_object") sampling.options.constraint = JsonSchema{R"({"type":"object"})"};
  if (type == "json_schema") {
    const Field wrapper = format["json_schema"];
    const Field schema = wrapper["schema"];
    PARLEY_RETURN_IF_ERROR(wrapper.Expect(wrapper.is_object(), "an object with a schema"));
    PARLEY_RETURN_IF_ERROR(schema.Expect(schema.is_object(), "a JSON Schema"));
    PARLEY_RETURN_IF_ERROR(sampling.Add(schema, "json_schema"));
    bool& strict = std::get<JsonSchema>(sampling.options.constraint).strict = false;
    PARLEY_RETURN_IF_ERROR(wrapper["strict"].Read(strict));
  }
  for (const char* key : {"json_schema", "regex", "choice", "grammar"}) {
    const Field field = body[key];
    if (!field.given()) continue;
    if (!param.empty()) {
      return field.Fault(absl::StrCat("conflicts with ", param, "; give one of them"));
    }
    param = key;
    PARLEY_RETURN_IF_ERROR(sampling.Add(field, key));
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

// vLLM's clients turn add_generation_prompt off when they continue a message.
absl::Status ReadContinuation(const Field& body, bool& continues) {
  PARLEY_RETURN_IF_ERROR(body["continue_final_message"].Read(continues));
  const Field prompt = body["add_generation_prompt"];
  bool begins = !continues;
  PARLEY_RETURN_IF_ERROR(prompt.Read(begins));
  return prompt.Expect(begins != continues, "the opposite of continue_final_message");
}

absl::Status ReadChat(const Field& body, size_t body_bytes, DecodeOptions decode,
                      TextRequest& read) {
  ReplyShape& shape = read.shape;
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    int most = 0;
    PARLEY_RETURN_IF_ERROR(body[key].Read(1, kMaxInt, most));
    if (most > 0) decode.max_tokens = most;
  }
  int top_logprobs = 0;
  PARLEY_RETURN_IF_ERROR(body["logprobs"].Read(shape.logprobs));
  PARLEY_RETURN_IF_ERROR(
      body["top_logprobs"].Read(0, DecodeOptions::kMaxAlternatives, top_logprobs));
  if (top_logprobs > 0 && !shape.logprobs) {
    return body["top_logprobs"].Fault("needs logprobs to be true");
  }
  if (shape.logprobs) decode.log_probabilities = top_logprobs;
  PARLEY_RETURN_IF_ERROR(serving::CheckScoreCount(decode));

  serving::Generation generation{.decode = std::move(decode), .stream = shape.stream};
  Chat& chat = generation.chat.emplace();
  PARLEY_RETURN_IF_ERROR(ReadMessages(body["messages"], chat));
  PARLEY_RETURN_IF_ERROR(ReadTools(body, chat));
  PARLEY_RETURN_IF_ERROR(ReadContinuation(body, generation.session.continue_final_message));
  PARLEY_RETURN_IF_ERROR(body["reasoning_effort"].CheckText());
  chat.reasoning_effort = body["reasoning_effort"].text();
  shape.may_call = !chat.tools.empty();
  if (shape.may_call && read.constraint_param.empty()) read.constraint_param = "tools";
  const Field variables = body["chat_template_kwargs"];
  PARLEY_RETURN_IF_ERROR(variables.CheckObject());
  if (variables.given()) generation.session.template_variables = JsonText(variables.json());

  shape.prompts.emplace_back();
  read.requests.push_back({.bytes = body_bytes, .body = std::move(generation)});
  return absl::OkStatus();
}

absl::Status ReadPlain(const Field& body, SamplingFields sampling, TextRequest& read) {
  ReplyShape& shape = read.shape;
  DecodeOptions& decode = sampling.options;
  int most = serving::kCompletionTokens;
  PARLEY_RETURN_IF_ERROR(body["max_tokens"].Read(shape.echo ? 0 : 1, kMaxInt, most));
  const bool unlimited = body["max_tokens"].present() && !body["max_tokens"].given();
  if (!unlimited) decode.max_tokens = most;
  int top_logprobs = 0;
  PARLEY_RETURN_IF_ERROR(body["logprobs"].Read(0, DecodeOptions::kMaxAlternatives, top_logprobs));
  shape.logprobs = body["logprobs"].given();
  if (shape.logprobs) decode.log_probabilities = top_logprobs;
  PARLEY_RETURN_IF_ERROR(serving::CheckScoreCount(decode));
  SessionOptions session{.chat_template = false};
  PARLEY_RETURN_IF_ERROR(body["special_tokens"].Read(session.parse_special_tokens));

  const Field all = body["prompt"];
  const bool several = all.is_list() && all.size() > 0 && !all.json()[0].is_number();
  const size_t count = several ? all.size() : 1;
  if (count * shape.candidates > kMaxChoices) {
    return all.Fault(absl::StrCat("and n ask for ", count * shape.candidates,
                                  " choices; the limit is ", kMaxChoices));
  }
  decode.score_context = shape.echo && (shape.logprobs || most == 0);
  for (size_t i = 0; i < count; ++i) {
    PARLEY_ASSIGN_OR_RETURN(Prompt prompt, ReadPrompt(several ? all.Item(i) : all));
    // A prompt's scores come only with the whole answer.
    serving::Generation generation{
        .session = session,
        .content = prompt.tokens.empty() ? Part::Text(prompt.text) : Part::Tokens(prompt.tokens),
        .decode = decode,
        .stream = shape.stream && !decode.score_context};
    read.requests.push_back(
        {.bytes = sampling.bytes + prompt.bytes(), .body = std::move(generation)});
    shape.prompts.push_back(std::move(prompt));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Prompt> ReadPrompt(const Field& field) {
  PARLEY_RETURN_IF_ERROR(
      field.Expect(!field.text().empty() || (field.is_list() && field.size() > 0),
                   "some text, a list of token ids, or a list of either"));
  Prompt prompt{.text = std::string(field.text())};
  for (size_t i = 0; field.is_list() && i < field.size(); ++i) {
    const Field item = field.Item(i);
    PARLEY_RETURN_IF_ERROR(item.Expect(item.given(), "a token id"));
    PARLEY_RETURN_IF_ERROR(item.Read(0, kMaxInt, prompt.tokens.emplace_back()));
  }
  return prompt;
}

absl::StatusOr<DecodeOptions> ReadSampling(const Field& body, std::string& constraint_param) {
  SamplingFields sampling;
  PARLEY_RETURN_IF_ERROR(ReadSampler(body, sampling));
  PARLEY_RETURN_IF_ERROR(ReadConstraint(body, sampling, constraint_param));
  return std::move(sampling.options);
}

absl::StatusOr<TextRequest> ReadTextRequest(TextApi api, std::string_view body) {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(body, "the body"));
  const Field fields(&json, Field::Api::kText);
  for (const auto& item : json.items()) {
    PARLEY_RETURN_IF_ERROR(CheckKey(api, item.key(), fields[item.key()]));
  }
  PARLEY_RETURN_IF_ERROR(fields["model"].CheckText());
  TextRequest read{.model = std::string(fields["model"].text()), .shape = {.api = api}};
  PARLEY_RETURN_IF_ERROR(ReadShape(fields, read.shape));
  SamplingFields sampling{.options = {.candidates = read.shape.candidates}};
  PARLEY_RETURN_IF_ERROR(ReadSampler(fields, sampling));
  PARLEY_RETURN_IF_ERROR(ReadConstraint(fields, sampling, read.constraint_param));
  PARLEY_RETURN_IF_ERROR(api == TextApi::kChat
                             ? ReadChat(fields, body.size(), std::move(sampling.options), read)
                             : ReadPlain(fields, std::move(sampling), read));
  for (serving::Request& request : read.requests) {
    std::get<serving::Generation>(request.body).suggested_keys = serving::LeftOutSamplingKeys(json);
  }
  return read;
}

}  // namespace parley::frontend::openai

// A session's requests and answers as tensors.
#include <array>
#include <charconv>
#include <type_traits>
#include <utility>

#include "parley/client/session.h"

namespace parley::client {
namespace {

// In the order of SessionRequest::Op.
constexpr std::array kOpNames = {"generate",   "prefill", "decode", "score",
                                 "checkpoint", "rewind",  "cancel", "status"};

std::string Json(const std::string& text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string json = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c == '"' || c == '\\') {
      json += {'\\', 'u', '0', '0', kHex[c / 16], kHex[c % 16]};
    } else {
      json += static_cast<char>(c);
    }
  }
  return json + '"';
}

// Independent of the locale. The server refuses "nan" and "inf", which are not JSON.
template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
std::string Json(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

class JsonObject {
 public:
  void AddRaw(const std::string& key, const std::string& json) {
    members_ += (members_.empty() ? "" : ",") + Json(key) + ":" + json;
  }
  template <typename T>
  void Add(const std::string& key, const std::optional<T>& value) {
    if (value) AddRaw(key, Json(*value));
  }
  template <typename T>
  void Add(const std::string& key, const std::vector<T>& values) {
    std::string list;
    for (const T& value : values) list += (list.empty() ? "[" : ",") + Json(value);
    if (!values.empty()) AddRaw(key, list + "]");
  }
  std::string Text() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

std::string Json(const Sampling& sampling) {
  JsonObject json;
  json.Add("max_tokens", sampling.max_tokens);
  json.Add("n", sampling.n);
  json.Add("temperature", sampling.temperature);
  json.Add("top_k", sampling.top_k);
  json.Add("top_p", sampling.top_p);
  json.Add("min_p", sampling.min_p);
  json.Add("repetition_penalty", sampling.repetition_penalty);
  json.Add("presence_penalty", sampling.presence_penalty);
  json.Add("frequency_penalty", sampling.frequency_penalty);
  json.Add("seed", sampling.seed);
  json.Add("stop", sampling.stop);
  json.Add("stop_token_ids", sampling.stop_token_ids);
  json.Add("logprobs", sampling.logprobs);
  json.Add("thinking_token_budget", sampling.thinking_token_budget);
  json.Add("json_schema", sampling.json_schema);
  json.Add("regex", sampling.regex);
  json.Add("choice", sampling.choice);
  json.Add("grammar", sampling.grammar);
  if (sampling.ignore_eos) json.AddRaw("ignore_eos", "true");
  JsonObject biases;
  for (const auto& [token, bias] : sampling.logit_bias) biases.AddRaw(Json(token), Json(bias));
  if (!sampling.logit_bias.empty()) json.AddRaw("logit_bias", biases.Text());
  return json.Text();
}

void AddStrings(const char* name, const std::vector<std::string>& values, InferRequest& request) {
  if (values.empty()) return;
  request.inputs.push_back(Input::Of(name, {static_cast<int64_t>(values.size())}, values));
}

Status ReadStrings(const InferResult& result, const char* name, std::vector<std::string>& out) {
  if (result.Find(name) == nullptr) return {};
  StatusOr<std::vector<std::string>> values = result.Strings(name);
  if (values.ok()) out = std::move(*values);
  return values.status();
}

template <typename T>
Status ReadNumbers(const InferResult& result, const char* name, std::vector<T>& out) {
  if (result.Find(name) == nullptr) return {};
  const StatusOr<Array<T>> values = result.Values<T>(name);
  if (values.ok()) out.assign(values->begin(), values->end());
  return values.status();
}

}  // namespace

InferRequest MakeSessionRequest(const LanguageModel& model, const SessionRequest& request,
                                bool stream) {
  using Op = SessionRequest::Op;
  InferRequest made(model.name);
  made.parameters["op"] = std::string(kOpNames.at(static_cast<size_t>(request.op)));
  if (!request.label.empty()) made.parameters["label"] = request.label;
  if (request.candidate) made.parameters["candidate"] = int64_t{*request.candidate};
  if (request.text) AddStrings("text_input", {*request.text}, made);
  AddStrings("image", request.images, made);
  AddStrings("audio", request.audio, made);
  AddStrings("targets", request.targets, made);
  if (request.op != Op::kGenerate && request.op != Op::kDecode) return made;
  AddStrings("sampling_parameters", {Json(request.sampling)}, made);
  for (const auto& [name, value] : {std::pair{"stream", stream},
                                    {"exclude_input_in_output", true},
                                    {"return_num_output_tokens", true}}) {
    made.inputs.push_back(Input::Of(name, {1}, std::vector<bool>{value}));
  }
  return made;
}

StatusOr<Answer> ReadAnswer(const InferResult& result) {
  Answer answer;
  std::vector<std::string> json;
  for (const Status& status :
       {result.status(), ReadStrings(result, "text_output", answer.texts),
        ReadStrings(result, "reasoning", answer.reasoning),
        ReadStrings(result, "finish_reason", answer.finish_reasons),
        ReadNumbers(result, "num_output_tokens", answer.token_counts),
        ReadNumbers(result, "scores", answer.scores), ReadStrings(result, "RESULT", json)}) {
    if (!status.ok()) return status;
  }
  if (!json.empty()) answer.json = std::move(json.front());
  return answer;
}

}  // namespace parley::client

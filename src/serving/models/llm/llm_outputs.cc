#include "serving/models/llm/llm_outputs.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/utf8.h"
#include "serving/json.h"

namespace parley::serving {
namespace {

std::string_view NameOf(FinishReason reason, std::string_view unfinished = "") {
  if (reason == FinishReason::kNone) return unfinished;
  return reason == FinishReason::kLength ? "length" : "stop";
}

std::string JsonNumber(double number) {
  return std::isfinite(number) ? absl::StrFormat("%.7g", number) : "null";
}

std::string JsonMs(std::chrono::nanoseconds time) {
  return JsonNumber(std::chrono::duration<double, std::milli>(time).count());
}

std::string JsonStrings(const std::vector<std::string>& strings) {
  const auto append = [](std::string* json, const std::string& text) {
    AppendJsonString(text, *json);
  };
  return absl::StrCat("[", absl::StrJoin(strings, ",", append), "]");
}

// Adds `key` and a list of the items, each of which `append` adds as the inside of an object.
template <typename Items, typename Append>
void AppendObjects(std::string_view key, const Items& items, std::string& json, Append append) {
  absl::StrAppend(&json, ",\"", key, "\":[");
  for (const auto& item : items) {
    json += json.back() == '[' ? "{" : ",{";
    append(item);
    json += '}';
  }
  json += ']';
}

std::string Members(const Usage& usage) {
  return absl::StrFormat(
      R"("step":%d,"prompt_tokens":%d,"cached_tokens":%d,"output_tokens":%d,"guessed_tokens":%d,)"
      R"("accepted_guesses":%d,"encoded_media":%d,)"
      R"("timings":{"encoder_ms":%s,"first_token_ms":%s,"decode_ms":%s,)"
      R"("prefill_tokens_per_second":%s,"decode_tokens_per_second":%s})",
      usage.step, usage.prompt_tokens, usage.cached_tokens, usage.output_tokens,
      usage.guessed_tokens, usage.accepted_guesses, usage.encoded_media, JsonMs(usage.encoder_time),
      JsonMs(usage.time_to_first_token()), JsonMs(usage.decode_time),
      JsonNumber(usage.prefill_rate), JsonNumber(usage.decode_rate));
}

// As OpenAI's chat API has them.
std::string ScoresJson(const Engine& engine, std::span<const TokenScores> scores) {
  const auto members = [&](const ScoredToken& token, std::string& json) {
    const std::string_view bytes = engine.TokenBytes(token.id);
    json += R"("token":)";
    AppendJsonString(bytes, json);
    absl::StrAppend(&json, R"(,"logprob":)", JsonNumber(token.log_probability), R"(,"bytes":[)",
                    absl::StrJoin(bytes, ",",
                                  [](std::string* list, unsigned char byte) {
                                    absl::StrAppend(list, int{byte});
                                  }),
                    "]");
  };
  std::string json = "[";
  for (const TokenScores& place : scores) {
    json += json.back() == '[' ? "{" : ",{";
    members(place.chosen, json);
    AppendObjects("top_logprobs", place.likeliest, json,
                  [&](const ScoredToken& token) { members(token, json); });
    json += '}';
  }
  return json + ']';
}

std::string CallsJson(const std::vector<CallPiece>& pieces) {
  const auto append = [](std::string* json, const CallPiece& piece) {
    absl::StrAppend(json, R"({"index":)", piece.index, R"(,"arguments":)");
    AppendJsonString(piece.arguments, *json);
    if (!piece.name.empty()) AppendJsonString(piece.name, json->append(R"(,"name":)"));
    *json += '}';
  };
  return absl::StrCat("[", absl::StrJoin(pieces, ",", append), "]");
}

std::string Spell(const Engine& engine, std::span<const TokenId> tokens) {
  std::string bytes;
  for (const TokenId token :
       tokens.first(std::min<size_t>(tokens.size(), engine.info().context_length))) {
    bytes += engine.TokenBytes(token);
  }
  std::string text;
  MoveCharacters(bytes, text);
  return bytes.empty() ? text : text.append(kReplacement);
}

// A tensor with an element for each item. `element` gives its bytes.
template <typename Items, typename Element>
Tensor Each(const char* name, DataType type, const Items& items, Element element) {
  Tensor tensor{.name = name, .type = type, .shape = {std::ssize(items)}};
  for (const auto& item : items) {
    if (type == DataType::kBytes) {
      AppendBytesElement(element(item), tensor.data);
    } else {
      tensor.data += element(item);
    }
  }
  return tensor;
}

}  // namespace

std::vector<TensorSpec> LlmOutputs::Specs() {
  return {{"text_output", DataType::kBytes, {-1}},
          {"finish_reason", DataType::kBytes, {-1}},
          {"scores", DataType::kFp32, {-1}},
          {"RESULT", DataType::kBytes, {1}},
          {"logprobs", DataType::kBytes, {-1}},
          {"cumulative_logprob", DataType::kFp32, {-1}},
          {"num_input_tokens", DataType::kUint32, {1}},
          {"num_output_tokens", DataType::kUint32, {-1}},
          {"num_cached_tokens", DataType::kUint32, {1}},
          {"tool_calls", DataType::kBytes, {-1}},
          {"token_logprobs", DataType::kBytes, {-1}},
          {"prompt_logprobs", DataType::kBytes, {1}}};
}

LlmOutputs::LlmOutputs(const Engine& engine, const Request& request, const LlmRequest& read)
    : engine_(engine),
      wanted_(request.outputs),
      warnings_(read.warnings),
      echo_(read.echo + Spell(engine, read.echo_tokens)),
      stream_(read.stream),
      with_scores_(read.decode.log_probabilities.has_value()),
      // vLLM's clients expect Python's word.
      unfinished_(std::ranges::count(read.returns, "finish_reason") > 0 ? "None" : ""),
      unsent_(std::clamp(read.decode.candidates, 1, DecodeOptions::kMaxCandidates)),
      score_sums_(unsent_.size()) {
  for (size_t i = 0; i < unsent_.size(); ++i) {
    unsent_[i].index = static_cast<int>(i);
    if (read.calls) parsers_.emplace_back(*read.calls);
  }
  if (!wanted_.empty()) return;
  wanted_ = {"text_output", "finish_reason", "scores", "RESULT"};
  if (read.calls) wanted_.emplace_back("tool_calls");
  wanted_.insert(wanted_.end(), read.returns.begin(), read.returns.end());
}

bool LlmOutputs::Wants(std::string_view name) const {
  return std::ranges::count(wanted_, name) > 0;
}

void LlmOutputs::Add(const Candidate& piece) {
  Candidate& unsent = unsent_.at(piece.index);
  if (parsers_.empty()) {
    unsent.text += piece.text;
  } else {
    ToolCallParser& parser = parsers_[piece.index];
    parser.Feed(piece.text);
    if (piece.finish_reason != FinishReason::kNone) parser.Finish();
    unsent.text += parser.TakeText();
  }
  unsent.tokens.insert(unsent.tokens.end(), piece.tokens.begin(), piece.tokens.end());
  unsent.scores.insert(unsent.scores.end(), piece.scores.begin(), piece.scores.end());
  unsent.finish_reason = piece.finish_reason;
  for (const TokenScores& token : piece.scores) {
    score_sums_[piece.index] += token.chosen.log_probability;
  }
}

bool LlmOutputs::HasNews() const {
  return (!std::ranges::all_of(unsent_, &std::string::empty, &Candidate::text) ||
          std::ranges::any_of(parsers_, &ToolCallParser::has_calls_to_take)) &&
         std::ranges::count(unsent_, FinishReason::kNone, &Candidate::finish_reason) > 0;
}

std::string_view LlmOutputs::FinishOf(const Candidate& candidate) const {
  const std::string_view name = NameOf(candidate.finish_reason, unfinished_);
  return name == "stop" && !parsers_.empty() && parsers_[candidate.index].called() ? "tool_calls"
                                                                                   : name;
}

std::vector<Tensor> LlmOutputs::TakeNews() {
  std::vector<std::vector<CallPiece>> calls(unsent_.size());
  for (size_t i = 0; i < parsers_.size(); ++i) calls[i] = parsers_[i].TakeCalls();
  std::vector<Tensor> outputs;
  const auto add = [&](const char* name, DataType type, const auto& items, auto element) {
    if (Wants(name)) outputs.push_back(Each(name, type, items, element));
  };
  add("text_output", DataType::kBytes, unsent_,
      [&](const Candidate& each) { return echo_ + each.text; });
  add("finish_reason", DataType::kBytes, unsent_,
      [&](const Candidate& each) { return FinishOf(each); });
  add("tool_calls", DataType::kBytes, calls, CallsJson);
  add("token_logprobs", DataType::kBytes, unsent_,
      [&](const Candidate& each) { return ScoresJson(engine_, each.scores); });
  add("logprobs", DataType::kBytes, unsent_,
      [&](const Candidate& each) { return VllmScores(each.scores); });
  add("cumulative_logprob", DataType::kFp32, score_sums_,
      [](double sum) { return BytesOf(static_cast<float>(sum)); });
  add("num_output_tokens", DataType::kUint32, unsent_,
      [](const Candidate& each) { return BytesOf(static_cast<uint32_t>(each.tokens.size())); });
  for (Candidate& each : unsent_) each = {.index = each.index, .finish_reason = each.finish_reason};
  return outputs;
}

std::vector<Tensor> LlmOutputs::Make(const Answer& answer) {
  if (!stream_) {
    for (const Candidate& candidate : answer.candidates) Add(candidate);
  }
  std::vector<Tensor> outputs = TakeNews();
  for (const auto& [name, count] : {std::pair("num_input_tokens", answer.usage.prompt_tokens),
                                    std::pair("num_cached_tokens", answer.usage.cached_tokens)}) {
    if (!Wants(name)) continue;
    outputs.push_back({.name = name,
                       .type = DataType::kUint32,
                       .shape = {1},
                       .data = BytesOf(static_cast<uint32_t>(count))});
  }
  if (Wants("prompt_logprobs")) {
    outputs.push_back({.name = "prompt_logprobs", .type = DataType::kBytes, .shape = {1}});
    AppendBytesElement(ScoresJson(engine_, answer.context), outputs.back().data);
  }
  if (!Wants("RESULT")) return outputs;
  std::string json = Members(answer.usage);
  AppendObjects("candidates", answer.candidates, json,
                [&](const Candidate& candidate) { AppendCandidate(candidate, json); });
  AddResult(std::move(json), outputs);
  return outputs;
}

std::vector<Tensor> LlmOutputs::Make(const Scores& scores) const {
  std::vector<Tensor> outputs;
  if (Wants("scores")) {
    outputs.push_back(Each("scores", DataType::kFp32, scores.targets, [](const TargetScore& each) {
      return BytesOf(static_cast<float>(each.log_probability));
    }));
  }
  if (!Wants("RESULT")) return outputs;
  std::string json = Members(scores.usage);
  AppendObjects("targets", scores.targets, json, [&](const TargetScore& target) {
    absl::StrAppend(&json, R"("score":)", JsonNumber(target.log_probability), R"(,"tokens":)",
                    target.tokens.size());
    AppendObjects("logprobs", target.tokens, json,
                  [&](const ScoredToken& token) { AppendToken(token, json); });
  });
  AddResult(std::move(json), outputs);
  return outputs;
}

std::vector<Tensor> LlmOutputs::Make(const Usage& usage) const {
  std::vector<Tensor> outputs;
  AddResult(Members(usage), outputs);
  return outputs;
}

std::vector<Tensor> LlmOutputs::Make(const SessionState& state) const {
  std::vector<Tensor> outputs;
  AddResult(absl::StrFormat(R"("step":%d,"context_length":%d,"turn_open":%v,"checkpoints":%s)",
                            state.step, engine_.info().context_length, state.turn_open,
                            JsonStrings(state.checkpoints)),
            outputs);
  return outputs;
}

void LlmOutputs::AddResult(std::string members, std::vector<Tensor>& outputs) const {
  if (!Wants("RESULT")) return;
  members.insert(0, "{");
  absl::StrAppend(&members, R"(,"warnings":)", JsonStrings(warnings_), "}");
  outputs.push_back({.name = "RESULT", .type = DataType::kBytes, .shape = {1}});
  AppendBytesElement(members, outputs.back().data);
}

void LlmOutputs::AppendToken(const ScoredToken& token, std::string& json) const {
  absl::StrAppend(&json, R"("id":)", token.id, R"(,"logprob":)", JsonNumber(token.log_probability),
                  R"(,"token":)");
  AppendJsonString(engine_.TokenBytes(token.id), json);
}

void LlmOutputs::AppendCandidate(const Candidate& candidate, std::string& json) const {
  absl::StrAppend(&json, R"("finish_reason":")", NameOf(candidate.finish_reason),
                  R"(","token_ids":[)", absl::StrJoin(candidate.tokens, ","), "]");
  if (!with_scores_) return;
  AppendObjects("logprobs", candidate.scores, json, [&](const TokenScores& place) {
    AppendToken(place.chosen, json);
    AppendObjects("top", place.likeliest, json,
                  [&](const ScoredToken& token) { AppendToken(token, json); });
  });
}

// For each place an object by token id, in which the chosen token comes first.
std::string LlmOutputs::VllmScores(std::span<const TokenScores> scores) const {
  if (!with_scores_) return "null";
  std::string json = "[";
  for (const TokenScores& place : scores) {
    const auto append = [&](const ScoredToken& token) {
      const auto found = std::ranges::find(place.likeliest, token.id, &ScoredToken::id);
      const std::string rank = found == place.likeliest.end()
                                   ? "null"
                                   : absl::StrCat(found - place.likeliest.begin() + 1);
      absl::StrAppendFormat(&json, R"("%d":{"logprob":%s,"rank":%s,"decoded_token":)", token.id,
                            JsonNumber(token.log_probability), rank);
      AppendJsonString(engine_.TokenBytes(token.id), json);
      json += '}';
    };
    json += json.back() == '[' ? "{" : ",{";
    append(place.chosen);
    for (const ScoredToken& token : place.likeliest) {
      if (token.id == place.chosen.id) continue;
      json += ',';
      append(token);
    }
    json += '}';
  }
  return json + ']';
}

}  // namespace parley::serving

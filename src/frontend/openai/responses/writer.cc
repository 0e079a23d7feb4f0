#include "frontend/openai/responses/writer.h"

#include <array>
#include <ctime>
#include <memory>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/random_id.h"
#include "frontend/http/message.h"
#include "json/text.h"
#include "serving/chat/answers.h"

namespace parley::frontend::openai {
namespace {

// The rough size of the JSON for one token and its log-probability.
constexpr size_t kScoreBytes = 64;

// By ResponseWriter::Kind.
struct Names {
  std::string_view id_prefix;
  std::string_view events;  // of its text
};
constexpr auto kNames = std::to_array<Names>({{"", ""},
                                              {"rs_", "reasoning_text"},
                                              {"msg_", "output_text"},
                                              {"fc_", "function_call_arguments"}});

std::string UsageJson(const Usage& usage, int64_t output_tokens, int64_t reasoning_tokens) {
  return absl::StrFormat(
      R"({"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":0},)"
      R"("output_tokens":%d,"output_tokens_details":{"reasoning_tokens":%d},"total_tokens":%d})",
      usage.prompt_tokens, usage.cached_tokens, output_tokens, reasoning_tokens,
      usage.prompt_tokens + output_tokens);
}

std::string Outcome(std::string_view error = "null", std::string_view incomplete = "null",
                    std::string_view usage = "null") {
  return absl::StrCat(R"("error":)", error, R"(,"incomplete_details":)", incomplete, R"(,"usage":)",
                      usage);
}

}  // namespace

ResponseWriter::ResponseWriter(std::string_view model, std::string_view settings, bool stream,
                               const Engine& engine)
    : id_(RandomId("resp_")),
      head_(absl::StrFormat(R"("id":"%s","object":"response","created_at":%d,"model":%s,%s)", id_,
                            std::time(nullptr), JsonString(model), settings)),
      stream_(stream),
      engine_(engine) {}

size_t ResponseWriter::BytesToWrite(const serving::GenerationEvent& event) const {
  size_t bytes = begun_ ? 0 : head_.size();
  for (const Delta& delta : event.deltas) {
    bytes += delta.reasoning.size() + delta.piece.text.size();
    for (const TokenScores& each : delta.piece.scores) {
      bytes += (each.likeliest.size() + 1) * kScoreBytes;
    }
    for (const CallPiece& call : delta.calls) bytes += call.arguments.size();
  }
  return bytes;
}

std::string ResponseWriter::Add(const serving::GenerationEvent& event) {
  if (!std::exchange(begun_, true) && stream_) {
    const std::string response = R"("response":)" + ResponseJson("in_progress", Outcome());
    Emit("created", response);
    Emit("in_progress", response);
  }
  const Delta& delta = event.deltas.at(0);
  AddDelta(delta);
  if (const auto* answer = std::get_if<Answer>(&event.result)) Finish(delta, answer->usage);
  return std::exchange(events_, {});
}

std::string ResponseWriter::Fail(const absl::Status& status) {
  End("incomplete");
  const bool own_fault = HttpStatusOf(status) < 499;
  const std::string_view code = own_fault ? "invalid_prompt" : "server_error";
  const std::string error =
      absl::StrFormat(R"({"code":"%s","message":%s})", code, JsonString(status.message()));
  Emit("failed", R"("response":)" + ResponseJson("failed", Outcome(error)));
  return std::exchange(events_, {});
}

void ResponseWriter::AddDelta(const Delta& delta) {
  output_tokens_ += std::ssize(delta.piece.tokens);
  if (!delta.reasoning.empty()) {
    reasoning_tokens_ += std::ssize(delta.piece.tokens);
    if (open_.kind != Kind::kReasoning) Begin(Kind::kReasoning);
    Append(delta.reasoning);
  }
  // A call that has begun ends before any text that follows it.
  std::span<const CallPiece> calls = delta.calls;
  for (; !calls.empty() && calls.front().name.empty(); calls = calls.subspan(1)) {
    Append(calls.front().arguments);
  }
  if (!delta.piece.text.empty()) {
    if (open_.kind != Kind::kMessage) Begin(Kind::kMessage);
    Append(delta.piece.text, delta.piece.scores);
  }
  for (const CallPiece& call : calls) {
    if (!call.name.empty()) {
      Begin(Kind::kCall, absl::StrFormat(R"("call_id":"%s","name":%s)", RandomId("call_"),
                                         JsonString(call.name)));
    }
    Append(call.arguments);
  }
}

void ResponseWriter::Finish(const Delta& last, const Usage& usage) {
  const bool cut = last.piece.finish_reason == FinishReason::kLength;
  // Agents take a response with neither a message nor a call for a reason to ask again.
  if (!cut && (open_.kind == Kind::kNone || open_.kind == Kind::kReasoning)) Begin(Kind::kMessage);
  const bool whole = open_.kind == Kind::kCall ? last.called : !cut;
  End(whole ? "completed" : "incomplete");
  const std::string_view status = cut ? "incomplete" : "completed";
  std::string outcome = Outcome("null", cut ? R"({"reason":"max_output_tokens"})" : "null",
                                UsageJson(usage, output_tokens_, reasoning_tokens_));
  if (!cut) absl::StrAppend(&outcome, R"(,"completed_at":)", std::time(nullptr));
  json_ = ResponseJson(status, outcome);
  if (stream_) Emit(status, R"("response":)" + json_);
}

void ResponseWriter::Begin(Kind kind, std::string call) {
  End();
  open_ = {.kind = kind,
           .id = RandomId(kNames[static_cast<size_t>(kind)].id_prefix),
           .call = std::move(call)};
  Emit("output_item.added", absl::StrCat(R"("output_index":)", output_.size(), R"(,"item":)",
                                         ItemJson("in_progress", false)));
  if (kind != Kind::kCall) EmitOfItem("content_part.added", R"("part":)" + PartJson());
}

void ResponseWriter::Append(std::string_view text, std::span<const TokenScores> scores) {
  if (text.empty()) return;
  open_.text += text;
  const std::string list = serving::ScoresJson(engine_, scores);
  if (!scores.empty()) {
    absl::StrAppend(&open_.scores, open_.scores.empty() ? "" : ",",
                    std::string_view(list).substr(1, list.size() - 2));
  }
  std::string members = R"("delta":)" + JsonString(text);
  if (open_.kind == Kind::kMessage) absl::StrAppend(&members, R"(,"logprobs":)", list);
  EmitOfItem(absl::StrCat(kNames[static_cast<size_t>(open_.kind)].events, ".delta"), members);
}

void ResponseWriter::End(std::string_view status) {
  if (open_.kind == Kind::kNone) return;
  std::string item = ItemJson(status, true);
  if (stream_) {
    std::string members =
        open_.kind == Kind::kCall ? open_.call + R"(,"arguments":)" : R"("text":)";
    AppendJsonString(open_.text, members);
    if (open_.kind == Kind::kMessage)
      absl::StrAppend(&members, R"(,"logprobs":[)", open_.scores, "]");
    EmitOfItem(absl::StrCat(kNames[static_cast<size_t>(open_.kind)].events, ".done"), members);
    if (open_.kind != Kind::kCall) EmitOfItem("content_part.done", R"("part":)" + PartJson());
    Emit("output_item.done",
         absl::StrCat(R"("output_index":)", output_.size(), R"(,"item":)", item));
  }
  output_.push_back(std::make_shared<const Item>(std::exchange(open_, {}).id, std::move(item)));
}

std::string ResponseWriter::PartJson() const {
  if (open_.kind == Kind::kReasoning) {
    return absl::StrCat(R"({"type":"reasoning_text","text":)", JsonString(open_.text), "}");
  }
  return absl::StrCat(R"({"type":"output_text","text":)", JsonString(open_.text),
                      R"(,"annotations":[],"logprobs":[)", open_.scores, "]}");
}

std::string ResponseWriter::ItemJson(std::string_view status, bool with_part) const {
  const std::string head = absl::StrFormat(R"({"id":"%s","status":"%s","type":)", open_.id, status);
  if (open_.kind == Kind::kCall) {
    return absl::StrCat(head, R"("function_call",)", open_.call, R"(,"arguments":)",
                        JsonString(open_.text), "}");
  }
  return absl::StrCat(head,
                      open_.kind == Kind::kMessage ? R"("message","role":"assistant")"
                                                   : R"("reasoning","summary":[])",
                      R"(,"content":[)", with_part ? PartJson() : "", "]}");
}

std::string ResponseWriter::ResponseJson(std::string_view status, std::string_view outcome) const {
  const auto append = [](std::string* list, const ItemPtr& item) { *list += item->json; };
  return absl::StrCat("{", head_, R"(,"status":")", status, R"(","output":[)",
                      absl::StrJoin(output_, ",", append), "],", outcome, "}");
}

void ResponseWriter::Emit(std::string_view type, std::string_view members) {
  if (!stream_) return;
  absl::StrAppend(&events_, "event: response.", type, "\ndata: ", R"({"type":"response.)", type,
                  R"(","sequence_number":)", sequence_number_++, ",", members, "}\n\n");
}

void ResponseWriter::EmitOfItem(std::string_view type, std::string_view members) {
  Emit(type, absl::StrCat(R"("item_id":")", open_.id, R"(","output_index":)", output_.size(),
                          open_.kind == Kind::kCall ? "," : R"(,"content_index":0,)", members));
}

}  // namespace parley::frontend::openai

#include "frontend/openai/realtime/response_events.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "frontend/http/message.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/realtime/items.h"
#include "json/text.h"
#include "media/audio_writer.h"

namespace parley::frontend::openai {
namespace {

std::string UsageJson(const Usage& usage) {
  return absl::StrFormat(
      R"({"total_tokens":%1$d,"input_tokens":%2$d,"output_tokens":%3$d,)"
      R"("input_token_details":{"text_tokens":%2$d,"audio_tokens":0,"cached_tokens":%4$d},)"
      R"("output_token_details":{"text_tokens":%3$d,"audio_tokens":0}})",
      usage.prompt_tokens + usage.output_tokens, usage.prompt_tokens, usage.output_tokens,
      usage.cached_tokens);
}

}  // namespace

ResponseEvents::ResponseEvents(const Channel& channel, ResponseSettings settings,
                               std::string metadata, bool kept)
    : channel_(channel),
      settings_(std::move(settings)),
      metadata_(std::move(metadata)),
      kept_(kept) {
  channel_.Send("response.created", Json("in_progress", "", nullptr));
}

void ResponseEvents::SendPiece(const voice::Event& piece) {
  if (!message_) {
    message_ = piece.items.front();
    message_->content = "";
    BeginItem(*message_, piece.previous_id);
    SendPart("content_part.added", "");
  }
  if (!piece.sound.empty()) {
    const PcmEncoding encoding = settings_.audio_format().encoding;
    std::string bytes;
    encoding == PcmEncoding::kS16 ? media::AppendS16(piece.sound, bytes)
                                  : media::AppendG711(encoding, piece.sound, bytes);
    return SendAboutPart("output_audio.delta",
                         absl::StrCat(R"(,"delta":")", absl::Base64Escape(bytes), "\""));
  }
  message_->content.parts.front().bytes += piece.text;
  SendAboutPart(message_->spoken ? "output_audio_transcript.delta" : "output_text.delta",
                R"(,"delta":)" + JsonString(piece.text));
}

void ResponseEvents::SendEnd(const absl::StatusOr<voice::Event>& end) {
  if (!end.ok()) {
    if (message_) {
      message_->complete = false;
      EndMessage(*message_);
    }
    const std::string error = ErrorMembers(end.status(), HttpStatusOf(end.status()));
    return channel_.Send("response.done",
                         Json("failed", absl::StrCat(R"("error":{)", error, "}"), nullptr));
  }
  std::string previous_id = end->previous_id;
  for (const voice::Item& item : end->items) {
    if (item.function.empty()) {
      EndMessage(item);
    } else {
      SendCall(item, std::exchange(previous_id, item.id));
    }
  }
  std::string_view status = "completed";
  std::string_view reason;
  if (end->kind == voice::Event::Kind::kInterrupted) {
    status = "cancelled";
    reason =
        end->turn_id.empty() ? R"("reason":"client_cancelled")" : R"("reason":"turn_detected")";
  } else if (end->end.reason == FinishReason::kLength) {
    status = "incomplete";
    reason = R"("reason":"max_output_tokens")";
  }
  channel_.Send("response.done", Json(status, reason, &end->end.usage));
}

void ResponseEvents::BeginItem(const voice::Item& item, std::string_view previous_id) {
  previous_id_ = previous_id;
  const std::string json = ItemJson(item, channel_.dialect(), /*in_progress=*/true);
  channel_.Send("response.output_item.added",
                absl::StrFormat(R"(,"response_id":"%s","output_index":%d,"item":%s)", id_,
                                output_.size(), json));
  if (kept_) channel_.SendItem(/*done=*/false, previous_id_, json);
}

void ResponseEvents::EndItem(const voice::Item& item) {
  std::string json = ItemJson(item, channel_.dialect());
  if (kept_) channel_.SendItem(/*done=*/true, previous_id_, json);
  channel_.Send("response.output_item.done",
                absl::StrFormat(R"(,"response_id":"%s","output_index":%d,"item":%s)", id_,
                                output_.size(), json));
  output_.push_back(std::move(json));
}

void ResponseEvents::EndMessage(const voice::Item& message) {
  const std::string text = message.text();
  if (message.spoken) {
    SendAboutPart("output_audio.done", "");
    SendAboutPart("output_audio_transcript.done", R"(,"transcript":)" + JsonString(text));
  } else {
    SendAboutPart("output_text.done", R"(,"text":)" + JsonString(text));
  }
  SendPart("content_part.done", text);
  EndItem(message);
}

void ResponseEvents::SendCall(const voice::Item& call, std::string_view previous_id) {
  BeginItem(call, previous_id);
  const std::string about = absl::StrFormat(R"(,"response_id":"%s","output_index":%d,"call_id":%s)",
                                            id_, output_.size(), JsonString(call.call_id));
  const std::string arguments = JsonString(call.text());
  channel_.SendAboutItem("response.function_call_arguments.delta", call.id,
                         absl::StrCat(about, R"(,"delta":)", arguments));
  channel_.SendAboutItem(
      "response.function_call_arguments.done", call.id,
      absl::StrCat(about, R"(,"name":)", JsonString(call.function), R"(,"arguments":)", arguments));
  EndItem(call);
}

void ResponseEvents::SendAboutPart(std::string_view name, std::string_view members) const {
  if (channel_.dialect() == Dialect::kBeta) absl::ConsumePrefix(&name, "output_");
  channel_.SendAboutItem(
      absl::StrCat("response.", name), message_->id,
      absl::StrCat(R"(,"response_id":")", id_, R"(","output_index":0,"content_index":0)", members));
}

void ResponseEvents::SendPart(std::string_view name, std::string_view text) const {
  SendAboutPart(name,
                absl::StrCat(R"(,"part":{"type":)",
                             message_->spoken ? R"("audio","transcript":)" : R"("text","text":)",
                             JsonString(text), "}"));
}

std::string ResponseEvents::Json(std::string_view status, std::string_view details,
                                 const Usage* usage) const {
  return absl::StrFormat(
      R"(,"response":{"id":"%s","object":"realtime.response","status":"%s","status_details":%s,)"
      R"("output":[%s],"metadata":%s,"usage":%s,%s})",
      id_, status,
      details.empty() ? "null" : absl::StrFormat(R"({"type":"%s",%s})", status, details),
      absl::StrJoin(output_, ","), metadata_.empty() ? "null" : metadata_,
      usage == nullptr ? "null" : UsageJson(*usage), settings_.OutputMembers(channel_.dialect()));
}

}  // namespace parley::frontend::openai

#include "frontend/openai/realtime/channel.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/http/message.h"
#include "frontend/openai/errors.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

constexpr size_t kMaxWaitingEvents = 256;
constexpr size_t kMaxWaitingBytes = 1 << 20;

}  // namespace

void Channel::Queue(ClientEvent event, size_t bytes) {
  waiting_.push_back({std::move(event), bytes});
  waiting_bytes_ += bytes;
}

const ClientEvent* Channel::Next() {
  if (waiting_.empty()) return nullptr;
  event_id_ = waiting_.front().event.id;
  return &waiting_.front().event;
}

ClientEvent Channel::Pop() {
  ClientEvent event = std::move(waiting_.front().event);
  waiting_bytes_ -= waiting_.front().bytes;
  waiting_.pop_front();
  return event;
}

std::string Channel::PopAudio(size_t max_bytes) {
  std::string audio;
  while (audio.size() < max_bytes && !waiting_.empty() &&
         waiting_.front().event.type == ClientEvent::Type::kAppend) {
    Waiting& next = waiting_.front();
    const size_t count = std::min(max_bytes - audio.size(), next.event.audio.size() - next.fed);
    audio.append(next.event.audio, next.fed, count);
    next.fed += count;
    if (next.fed == next.event.audio.size()) Pop();
  }
  return audio;
}

void Channel::LimitQueue() {
  const bool hold = waiting_.size() >= kMaxWaitingEvents || waiting_bytes_ >= kMaxWaitingBytes;
  if (std::exchange(held_, hold) != hold) socket_.Hold(hold);
}

void Channel::Send(std::string_view type, std::string_view members) const {
  socket_.Send(absl::StrCat(R"({"type":")", type, R"(","event_id":")", RandomId("event_"), "\"",
                            members, "}"));
}

void Channel::SendAboutItem(std::string_view type, std::string_view id,
                            std::string_view members) const {
  Send(type, absl::StrCat(R"(,"item_id":)", JsonString(id), members));
}

void Channel::SendItem(bool done, std::string_view previous_id, std::string_view item_json) const {
  const bool beta = dialect_ == Dialect::kBeta;
  if (beta && done) return;
  Send(absl::StrCat("conversation.item.", done   ? "done"
                                          : beta ? "created"
                                                 : "added"),
       absl::StrCat(R"(,"previous_item_id":)", JsonStringOrNull(previous_id), R"(,"item":)",
                    item_json));
}

void Channel::SendSession(std::string_view type, const SessionSettings& settings) const {
  Send(type, R"(,"session":)" + settings.ToJson(session_id_, dialect_));
}

void Channel::SendError(const absl::Status& status) const {
  Send("error", absl::StrCat(R"(,"error":{)", ErrorMembers(status, HttpStatusOf(status)),
                             R"(,"event_id":)", JsonStringOrNull(event_id_), "}"));
}

absl::Status Channel::BlameHint(const absl::Status& status) const {
  const std::string hint = BlamedField(status);
  const char* path = dialect_ == Dialect::kBeta ? "session.input_audio_transcription."
                                                : "session.audio.input.transcription.";
  const bool is_hint = hint.starts_with("language") || hint == "prompt" || hint == "keywords";
  return is_hint ? Blame(path + hint, status) : status;
}

absl::Status EmptyCommit() {
  return WithCode(Invalid("the buffer is empty; append audio before a commit"),
                  "input_audio_buffer_commit_empty");
}

}  // namespace parley::frontend::openai

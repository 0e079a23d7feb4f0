// The realtime API: a WebSocket that transcribes live audio, or converses with a voice model.
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/realtime/channel.h"
#include "frontend/openai/routes.h"

namespace parley::frontend::openai {
namespace {

using Type = ClientEvent::Type;

// A larger message is parsed on a worker.
constexpr size_t kQuickBytes = 64 << 10;

// Such as gpt-realtime-mini, but not gpt-realtime-whisper.
bool IsOpenAiVoiceModel(std::string_view name) {
  return name.starts_with("gpt-") && !absl::StrContains(name, "whisper") &&
         (absl::StrContains(name, "realtime") || name.starts_with("gpt-audio"));
}

absl::StatusOr<serving::ModelHandle> FindVoiceModel(const Site& site, std::string_view name) {
  if (IsOpenAiVoiceModel(name) && !site.service.models.Find(name, "").ok()) name = {};
  auto model = FindModel(site, serving::RequestKind::kConversation, name);
  return model.ok() ? model : ModelError(model.status());
}

class RealtimeSocket final : public SocketHandler {
 public:
  // Without a voice model, it begins as a transcription.
  RealtimeSocket(std::string name, serving::ModelHandle voice, Dialect dialect)
      : name_(std::move(name)), voice_(std::move(voice)), dialect_(dialect) {}

  void OnOpen(WebSocket& socket) override {
    Channel& channel = channel_.emplace(socket, dialect_, [this] { Advance(); });
    const bool transcribes = voice_ == nullptr;
    session_ = transcribes ? MakeTranscription(channel, name_)
                           : MakeConversation(channel, std::move(voice_), name_);
    channel.SendSession(transcribes && dialect_ == Dialect::kBeta ? "transcription_session.created"
                                                                  : "session.created",
                        session_->settings());
  }

  void OnText(std::string text) override {
    const size_t bytes = text.size();
    channel_->socket().ParseMessage(
        std::move(text), kQuickBytes,
        [](std::string_view json) { return absl::StatusOr<ClientEvent>(ParseClientEvent(json)); },
        [this, bytes](absl::StatusOr<ClientEvent> event) {
          channel_->Queue(event.ok() ? *std::move(event) : ClientEvent{.error = event.status()},
                          bytes);
          Advance();
        });
  }

  void OnBinary(std::string /*bytes*/) override {
    channel_->Queue({.error = Invalid("a binary message is no event; send audio as base64 in ",
                                      "input_audio_buffer.append")},
                    0);
    Advance();
  }

 private:
  void Advance() {
    while (!session_->busy()) {
      const ClientEvent* event = channel_->Next();
      if (event == nullptr) break;
      const absl::Status status = event->error.ok() ? ChooseSession(event->update) : event->error;
      if (status.ok()) {
        begun_ = true;
        session_->Take(event->type);
      } else {
        channel_->Pop();
        channel_->SendError(status);
      }
    }
    channel_->LimitQueue();
  }

  // Clients connect in the same way for both types, and name theirs in their first update.
  absl::Status ChooseSession(const SessionUpdate& update) {
    const bool converses = session_->settings().converses;
    if (update.converses.value_or(converses) == converses) return absl::OkStatus();
    const auto refusal = [](std::string_view cause) {
      return WithCode(Blame("session.type", Invalid("session.type cannot be changed: ", cause)),
                      "invalid_value");
    };
    if (begun_) return refusal("the session has begun; name its type in the first event");
    if (converses) {
      session_ = MakeTranscription(*channel_, IsOpenAiVoiceModel(name_) ? name_ : "");
      return absl::OkStatus();
    }
    const std::string name = update.voice_model.value_or(name_);
    auto model = FindVoiceModel(channel_->socket().site(), name);
    if (!model.ok()) return refusal(model.status().message());
    session_ = MakeConversation(*channel_, *std::move(model), name);
    return absl::OkStatus();
  }

  const std::string name_;
  serving::ModelHandle voice_;  // until the session has it
  const Dialect dialect_;
  std::optional<Channel> channel_;
  std::unique_ptr<RealtimeSession> session_;
  bool begun_ = false;
};

void ServeRealtime(const Exchange& exchange) {
  const HttpRequest& request = exchange->request();
  const std::string_view name = request.Query("model");
  serving::ModelHandle voice;
  if (!name.empty() && request.Query("intent") != "transcription") {
    voice = FindVoiceModel(exchange->site(), name).value_or(nullptr);
  }
  if (voice == nullptr) {
    const auto found = FindAudioModel(exchange->site(), name, SpeechUse::kLive, {});
    if (!found.ok()) return exchange->Fail(found.status());
  }
  // A browser can set no header, and says it in a subprotocol.
  const bool beta =
      absl::StrContains(request.Header("openai-beta"), "realtime=v1") ||
      absl::StrContains(request.Header("sec-websocket-protocol"), "openai-beta.realtime-v1");
  exchange->Upgrade(std::make_shared<RealtimeSocket>(std::string(name), std::move(voice),
                                                     beta ? Dialect::kBeta : Dialect::kCurrent),
                    "realtime");
}

}  // namespace

void AddRealtimeRoute(Router& router) { router.Add("GET", "/v1/realtime", ServeRealtime); }

}  // namespace parley::frontend::openai

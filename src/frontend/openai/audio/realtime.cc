// The realtime API: a WebSocket that transcribes live audio.
#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/audio/client_json.h"
#include "frontend/openai/audio/turns.h"
#include "frontend/openai/routes.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

using Cut = AudioSequence::Cut;
using Type = ClientEvent::Type;

// A larger message is parsed on a worker.
constexpr size_t kQuickBytes = 64 << 10;
// Past either of these limits, the socket is not read.
constexpr size_t kMaxWaitingEvents = 256;
constexpr size_t kMaxWaitingBytes = 1 << 20;
// A turn that its client does not commit is held in memory, and each partial result repeats it.
constexpr double kMaxTurnSeconds = 30 * 60;

// Works through a client's events in order, with one request to the model at a time. Audio that
// arrives meanwhile is joined, so a busy server gets fewer and larger requests.
class Session final : public SocketHandler {
 public:
  Session(std::string model, Dialect dialect)
      : settings_{.model = std::move(model)}, dialect_(dialect) {}

  void OnOpen(WebSocket& socket) override {
    socket_ = &socket;
    turns_.emplace(socket, settings_, dialect_);
    SendSession(dialect_ == Dialect::kBeta ? "transcription_session.created" : "session.created");
  }

  void OnText(std::string text) override {
    const size_t bytes = text.size();
    socket_->ParseMessage(
        std::move(text), kQuickBytes,
        [](std::string_view json) { return absl::StatusOr<ClientEvent>(ParseClientEvent(json)); },
        [this, bytes](absl::StatusOr<ClientEvent> event) {
          Queue(event.ok() ? *std::move(event) : ClientEvent{.error = event.status()}, bytes);
        });
  }

  void OnBinary(std::string /*bytes*/) override {
    Queue({.error = Invalid("a binary message is no event; send audio as base64 in ",
                            "input_audio_buffer.append")},
          0);
  }

 private:
  struct Waiting {
    ClientEvent event;
    size_t bytes = 0;  // of its message
    size_t fed = 0;    // of its audio
  };

  // Gets the outcome of a request, after its transcripts.
  using Then = absl::AnyInvocable<void(const absl::Status&)>;

  void Queue(ClientEvent event, size_t bytes) {
    waiting_.push_back({std::move(event), bytes});
    waiting_bytes_ += bytes;
    Advance();
  }

  ClientEvent Pop() {
    ClientEvent event = std::move(waiting_.front().event);
    waiting_bytes_ -= waiting_.front().bytes;
    waiting_.pop_front();
    return event;
  }

  void Advance() {
    while (!busy_ && !waiting_.empty()) {
      event_id_ = waiting_.front().event.id;
      switch (waiting_.front().event.type) {
        case Type::kAppend:
          Feed();
          break;
        case Type::kUpdate:
        case Type::kBetaUpdate:
          Update(Pop());
          break;
        case Type::kCommit:
          Pop();
          Commit();
          break;
        case Type::kClear:
          Pop();
          Clear();
          break;
        case Type::kInvalid:
          SendError(Pop().error);
      }
    }
    const bool hold = waiting_.size() >= kMaxWaitingEvents || waiting_bytes_ >= kMaxWaitingBytes;
    if (std::exchange(held_, hold) != hold) socket_->Hold(hold);
  }

  // Submits up to a second of audio at a time, so that events keep pace with a long message.
  void Feed() {
    if (!settings_.turns().on && has_audio_ && now_ - turns_->start() >= kMaxTurnSeconds) {
      return Commit();
    }
    const size_t second = settings_.format.bytes_per_second();
    std::string audio;
    while (audio.size() < second && !waiting_.empty() &&
           waiting_.front().event.type == Type::kAppend) {
      Waiting& next = waiting_.front();
      const size_t count = std::min(second - audio.size(), next.event.audio.size() - next.fed);
      audio.append(next.event.audio, next.fed, count);
      next.fed += count;
      if (next.fed == next.event.audio.size()) Pop();
    }
    if (audio.empty()) return;
    const absl::Status opened = stream_ ? absl::OkStatus() : Open(settings_);
    now_ += static_cast<double>(audio.size()) / second;
    if (!opened.ok()) return Fail(opened);
    has_audio_ = true;
    Submit(std::move(audio), Cut::kNone);
  }

  void Commit() {
    if (!std::exchange(has_audio_, false)) {
      return SendError(WithCode(Invalid("the buffer is empty; append audio before a commit"),
                                "input_audio_buffer_commit_empty"));
    }
    turns_->Commit(now_);
    if (!stream_) return turns_->Complete();
    Submit({}, Cut::kFinalize,
           [this](const absl::Status& status) { status.ok() ? turns_->Complete() : Fail(status); });
  }

  void Clear() {
    has_audio_ = false;
    turns_->Discard(now_);
    SendServerEvent(*socket_, "input_audio_buffer.cleared");
    if (!stream_) return;
    stream_->Restart();
    turns_->BeginStream(now_);
    Submit({}, Cut::kNone);
  }

  void Update(ClientEvent event) {
    const bool beta = event.type == Type::kBetaUpdate;
    if (beta) dialect_ = Dialect::kBeta;
    const std::string_view answer = beta ? "transcription_session.updated" : "session.updated";
    SessionSettings changed = settings_.With(std::move(event.update));
    if (changed == settings_) return SendSession(answer);
    // The model is checked before the open stream is ended.
    const auto model =
        FindAudioModel(socket_->site(), changed.model, SpeechUse::kLive, changed.hints);
    if (!model.ok()) return SendError(BlameHint(model.status()));
    if (!stream_) return Restart(std::move(changed), answer);
    Submit({}, Cut::kEnd,
           [this, changed = std::move(changed), answer](const absl::Status& status) mutable {
             Fail(status);
             Restart(std::move(changed), answer);
           });
  }

  // The new settings hold once the model has opened a stream with them.
  void Restart(SessionSettings changed, std::string_view answer) {
    if (const absl::Status opened = Open(changed); !opened.ok()) return SendError(opened);
    Submit({}, Cut::kNone,
           [this, changed = std::move(changed), answer](const absl::Status& status) mutable {
             if (!status.ok()) return SendError(BlameHint(status));
             settings_ = std::move(changed);
             SendSession(answer);
           });
  }

  // The speech model blames a hint by its own name.
  absl::Status BlameHint(const absl::Status& status) const {
    const std::string hint = BlamedField(status);
    const char* path = dialect_ == Dialect::kBeta ? "session.input_audio_transcription."
                                                  : "session.audio.input.transcription.";
    return hint.empty() || hint == "model" ? status : Blame(path + hint, status);
  }

  absl::Status Open(const SessionSettings& settings) {
    PARLEY_ASSIGN_OR_RETURN(auto model, FindAudioModel(socket_->site(), settings.model,
                                                       SpeechUse::kLive, settings.hints));
    // A span model's partial results cost much and never settle. They only show that speech has
    // begun.
    const bool partials = settings.turns().on || model->capabilities().recognizer->streaming;
    stream_.emplace(std::move(model), settings.ToSetup(),
                    partials ? Partial::kWords : Partial::kNone);
    turns_->BeginStream(now_);
    return absl::OkStatus();
  }

  // Without `then`, an error fails the turn.
  void Submit(std::string audio, Cut cut, Then then = nullptr) {
    busy_ = true;
    const bool was_open = stream_->open();
    socket_->Submit(
        stream_->model(), stream_->Next(std::move(audio), cut),
        [this, was_open, then = std::move(then)](const serving::Response& response) mutable {
          if (const auto* transcript = std::get_if<Transcript>(&response.event)) {
            turns_->Take(*transcript);
          }
          if (!response.final) return;
          busy_ = false;
          if (!response.status.ok() && was_open && stream_->open()) {
            // Ends the failed sequence, to free its slot.
            socket_->Submit(stream_->model(), stream_->Next({}, Cut::kEnd),
                            [](const serving::Response&) {});
          }
          if (!response.status.ok() || !stream_->open()) stream_.reset();
          then ? then(response.status) : Fail(response.status);
          Advance();
        });
  }

  // Unless the status is OK, the turn's audio is lost. Later audio opens a new stream.
  void Fail(const absl::Status& status) {
    if (status.ok()) return;
    has_audio_ = false;
    if (!turns_->Fail(status, now_)) SendError(status);
  }

  void SendSession(std::string_view type) {
    SendServerEvent(*socket_, type, R"(,"session":)" + settings_.ToJson(id_, dialect_));
  }

  void SendError(const absl::Status& status) {
    SendServerEvent(*socket_, "error",
                    absl::StrCat(R"(,"error":{)", ErrorMembers(status, HttpStatusOf(status)),
                                 R"(,"event_id":)", JsonStringOrNull(event_id_), "}"));
  }

  const std::string id_ = RandomId("sess_");
  SessionSettings settings_;
  Dialect dialect_;
  WebSocket* socket_ = nullptr;
  std::optional<Turns> turns_;

  std::deque<Waiting> waiting_;
  size_t waiting_bytes_ = 0;
  bool held_ = false;
  std::string event_id_;  // of the event under way

  std::optional<AudioSequence> stream_;
  bool busy_ = false;
  double now_ = 0;          // the seconds of audio so far
  bool has_audio_ = false;  // since the client's last commit or clear
};

void ServeRealtime(const Exchange& exchange) {
  const HttpRequest& request = exchange->request();
  const std::string_view model = request.Query("model");
  if (const auto found = FindAudioModel(exchange->site(), model, SpeechUse::kLive, {});
      !found.ok()) {
    return exchange->Fail(found.status());
  }
  // A browser can set no header, and says it in a subprotocol.
  const bool beta =
      absl::StrContains(request.Header("openai-beta"), "realtime=v1") ||
      absl::StrContains(request.Header("sec-websocket-protocol"), "openai-beta.realtime-v1");
  exchange->Upgrade(
      std::make_shared<Session>(std::string(model), beta ? Dialect::kBeta : Dialect::kCurrent),
      "realtime");
}

}  // namespace

void AddRealtimeRoute(Router& router) { router.Add("GET", "/v1/realtime", ServeRealtime); }

}  // namespace parley::frontend::openai

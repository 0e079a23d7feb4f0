// A realtime session that only transcribes.
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/realtime/turns.h"

namespace parley::frontend::openai {
namespace {

using Cut = AudioSequence::Cut;
using Type = ClientEvent::Type;

class Transcription final : public RealtimeSession {
 public:
  Transcription(Channel& channel, std::string model)
      : channel_(channel), settings_{.model = std::move(model)} {}

  const SessionSettings& settings() const override { return settings_; }
  bool busy() const override { return busy_; }

  void Take(Type type) override {
    if (type == Type::kAppend) return Feed();
    const ClientEvent event = channel_.Pop();
    if (type == Type::kUpdate || type == Type::kBetaUpdate) return Update(event);
    if (type == Type::kCommit) return Commit();
    if (type == Type::kClear) return Clear();
    channel_.SendError(WithCode(
        Blame("type", Invalid("type must be session.update, transcription_session.update, or ",
                              "input_audio_buffer.append, .commit or .clear, since this session ",
                              "only transcribes; to converse, connect to a voice model")),
        "invalid_value"));
  }

 private:
  // Gets the outcome of a request, after its transcripts.
  using Then = absl::AnyInvocable<void(const absl::Status&)>;

  // Submits up to a second of audio at a time, so that events keep pace with a long message.
  void Feed() {
    if (!settings_.turns().on && has_audio_ && now_ - turns_.start() >= kMaxTurnSeconds) {
      return Commit();
    }
    const size_t second = settings_.format.bytes_per_second();
    std::string audio = channel_.PopAudio(second);
    if (audio.empty()) return;
    const absl::Status opened = stream_ ? absl::OkStatus() : Open(settings_);
    now_ += static_cast<double>(audio.size()) / second;
    if (!opened.ok()) return Fail(opened);
    has_audio_ = true;
    Submit(std::move(audio), Cut::kNone);
  }

  void Commit() {
    if (!std::exchange(has_audio_, false)) return channel_.SendError(EmptyCommit());
    turns_.Commit(now_);
    if (!stream_) return turns_.Complete();
    Submit({}, Cut::kFinalize,
           [this](const absl::Status& status) { status.ok() ? turns_.Complete() : Fail(status); });
  }

  void Clear() {
    has_audio_ = false;
    turns_.Discard(now_);
    channel_.Send("input_audio_buffer.cleared");
    if (!stream_) return;
    stream_->Restart();
    turns_.BeginStream(now_);
    Submit({}, Cut::kNone);
  }

  void Update(const ClientEvent& event) {
    const bool beta = event.type == Type::kBetaUpdate;
    if (beta) channel_.set_dialect(Dialect::kBeta);
    const std::string_view answer = beta ? "transcription_session.updated" : "session.updated";
    SessionSettings changed = settings_.With(event.update);
    if (changed == settings_) return channel_.SendSession(answer, settings_);
    // The model is checked before the open stream is ended.
    const auto model =
        FindAudioModel(channel_.socket().site(), changed.model, SpeechUse::kLive, changed.hints);
    if (!model.ok()) return channel_.SendError(channel_.BlameHint(model.status()));
    if (!stream_) return Restart(std::move(changed), answer);
    Submit({}, Cut::kEnd,
           [this, changed = std::move(changed), answer](const absl::Status& status) mutable {
             Fail(status);
             Restart(std::move(changed), answer);
           });
  }

  // The new settings hold once the model has opened a stream with them.
  void Restart(SessionSettings changed, std::string_view answer) {
    if (const absl::Status opened = Open(changed); !opened.ok()) return channel_.SendError(opened);
    Submit({}, Cut::kNone,
           [this, changed = std::move(changed), answer](const absl::Status& status) mutable {
             if (!status.ok()) return channel_.SendError(channel_.BlameHint(status));
             settings_ = std::move(changed);
             channel_.SendSession(answer, settings_);
           });
  }

  absl::Status Open(const SessionSettings& settings) {
    PARLEY_ASSIGN_OR_RETURN(auto model, FindAudioModel(channel_.socket().site(), settings.model,
                                                       SpeechUse::kLive, settings.hints));
    // A span model's partial results cost much and never settle. They only show that speech has
    // begun.
    const bool partials = settings.turns().on || model->capabilities().recognizer->streaming;
    stream_.emplace(std::move(model), settings.ToSetup(),
                    partials ? Partial::kWords : Partial::kNone);
    turns_.BeginStream(now_);
    return absl::OkStatus();
  }

  // Without `then`, an error fails the turn.
  void Submit(std::string audio, Cut cut, Then then = nullptr) {
    busy_ = true;
    const bool was_open = stream_->open();
    channel_.socket().Submit(
        stream_->model(), stream_->Next(std::move(audio), cut),
        [this, was_open, then = std::move(then)](const serving::Response& response) mutable {
          if (const auto* transcript = std::get_if<Transcript>(&response.event)) {
            turns_.Take(*transcript);
          }
          if (!response.final) return;
          busy_ = false;
          if (!response.status.ok() && was_open && stream_->open()) {
            // Ends the failed sequence, to free its slot.
            channel_.socket().Submit(stream_->model(), stream_->Next({}, Cut::kEnd),
                                     [](const serving::Response&) {});
          }
          if (!response.status.ok() || !stream_->open()) stream_.reset();
          then ? then(response.status) : Fail(response.status);
          channel_.Advance();
        });
  }

  // Unless the status is OK, the turn's audio is lost. Later audio opens a new stream.
  void Fail(const absl::Status& status) {
    if (status.ok()) return;
    has_audio_ = false;
    if (!turns_.Fail(status, now_)) channel_.SendError(status);
  }

  Channel& channel_;
  SessionSettings settings_;
  Turns turns_{channel_, settings_};

  std::optional<AudioSequence> stream_;
  bool busy_ = false;
  double now_ = 0;          // the seconds of audio so far
  bool has_audio_ = false;  // since the client's last commit or clear
};

}  // namespace

std::unique_ptr<RealtimeSession> MakeTranscription(Channel& channel, std::string model) {
  return std::make_unique<Transcription>(channel, std::move(model));
}

}  // namespace parley::frontend::openai

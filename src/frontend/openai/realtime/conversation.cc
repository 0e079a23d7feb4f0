// A realtime session with a voice model. The model takes the turns and keeps the items; this only
// translates.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/audio/transcript_json.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/realtime/channel.h"
#include "frontend/openai/realtime/items.h"
#include "frontend/openai/realtime/response_events.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

using Kind = voice::Event::Kind;
using Type = ClientEvent::Type;
using Outcome = absl::StatusOr<voice::Event>;

std::string Milliseconds(std::string_view key, double seconds) {
  return absl::StrCat(",\"", key, "\":", std::llround(seconds * 1000));
}

class Conversation final : public RealtimeSession {
 public:
  Conversation(Channel& channel, serving::ModelHandle model, std::string name)
      : channel_(channel), model_(std::move(model)) {
    settings_.converses = true;
    settings_.voice_model = std::move(name);
    settings_.response.audio = model_->capabilities().speaks;
  }

  const SessionSettings& settings() const override { return settings_; }
  bool busy() const override { return busy_; }

  void Take(Type type) override {
    if (type == Type::kUpdate) return Update();
    if (!started_) return Start();
    if (type == Type::kAppend) return Feed();
    ClientEvent event = channel_.Pop();
    if (type == Type::kCommit) return Commit();
    if (type == Type::kClear) return Clear();
    if (type == Type::kCancel) return Cancel(event.response_id);
    if (type == Type::kRespond) return Respond(std::move(event));
    Edit(std::move(event.command));
  }

 private:
  // Gets a request's first response.
  using Then = absl::AnyInvocable<void(const Outcome&)>;

  // The event that needs the start waits for it, or else gets its error.
  void Start() {
    Configure(settings_, [this](const absl::Status& status) {
      if (status.ok()) return;
      channel_.Pop();
      channel_.SendError(status);
    });
  }

  void Update() {
    SessionSettings changed = settings_.With(channel_.Next()->update);
    // The words so far go on into the new stream.
    if (!changed.HearsAs(settings_) && std::exchange(unflushed_, false)) {
      return SubmitAudio({.speech = {.finalize = true}, .keeps_turn = true});
    }
    channel_.Pop();
    Configure(std::move(changed), [this](const absl::Status& status) {
      if (!status.ok()) return channel_.SendError(channel_.BlameHint(status));
      channel_.SendSession("session.updated", settings_);
    });
  }

  // The settings hold once the model has accepted them.
  void Configure(SessionSettings changed, absl::AnyInvocable<void(const absl::Status&)> then) {
    serving::VoiceInput input{.speech = {.setup = changed.ToSetup()},
                              .new_stream = !started_ || !changed.HearsAs(settings_)};
    if (const absl::Status status = Describe(changed, input); !status.ok()) return then(status);
    const bool restarts = input.new_stream;
    Submit(std::move(input), [this, restarts, changed = std::move(changed),
                              then = std::move(then)](const Outcome& outcome) mutable {
      if (outcome.ok()) {
        settings_ = std::move(changed);
        if (restarts) origin_ = now_;
        OnSpeech(*outcome);
      }
      then(outcome.status());
    });
  }

  absl::Status Describe(const SessionSettings& settings, serving::VoiceInput& input) const {
    if (*settings.response.audio && !model_->capabilities().speaks) {
      return Blame("output_modalities",
                   Invalid("this voice model has no synthesis part; ask for text, or serve it with "
                           "--voice NAME=SPEECH,LLM,SYNTHESIS"));
    }
    return settings.Describe(input);
  }

  // Up to a second at a time, so that events keep pace with a long message.
  void Feed() {
    if (!settings_.turns().on && has_audio_ && now_ - turn_start_ >= kMaxTurnSeconds) {
      return Commit();
    }
    const size_t second = settings_.format.bytes_per_second();
    std::string audio = channel_.PopAudio(second);
    if (audio.empty()) return;
    const double seconds = static_cast<double>(audio.size()) / second;
    serving::VoiceInput input{.speech = {.audio = std::move(audio)}};
    if (std::exchange(stream_failed_, false)) {
      input.new_stream = true;
      input.speech.setup = settings_.ToSetup();
      origin_ = now_;
    }
    now_ += seconds;
    has_audio_ = unflushed_ = true;
    SubmitAudio(std::move(input));
  }

  void Commit() {
    if (!has_audio_) return channel_.SendError(EmptyCommit());
    unflushed_ = false;
    SubmitAudio({.speech = {.finalize = true}});
  }

  void Clear() {
    has_audio_ = unflushed_ = false;
    turn_start_ = now_;
    channel_.Send("input_audio_buffer.cleared");
    SubmitAudio({.clear = true});
  }

  void Cancel(std::string_view id) {
    if (response_ && (id.empty() || id == response_->id())) return SubmitAudio({.cancel = true});
    channel_.SendError(WithCode(Invalid("no such response is under way, so none was cancelled"),
                                "response_cancel_not_active"));
  }

  void Respond(ClientEvent event) {
    SessionSettings own = settings_;
    own.response.Update(event.update.response);
    const bool kept = std::get<voice::Ask>(event.command).keep;
    serving::VoiceInput input{.command = std::move(event.command)};
    if (own.response != settings_.response) {
      const absl::Status status = Describe(own, input);
      if (!status.ok()) return channel_.SendError(status);
    }
    Submit(std::move(input), [this, kept, settings = std::move(own.response),
                              metadata = std::move(event.metadata)](const Outcome& outcome) {
      if (outcome.ok()) {
        response_.emplace(channel_, settings, metadata, kept);
      } else if (absl::IsAlreadyExists(outcome.status())) {
        channel_.SendError(WithCode(Invalid(outcome.status().message()),
                                    "conversation_already_has_active_response"));
      } else {
        channel_.SendError(outcome.status());
      }
    });
  }

  void Edit(voice::Command command) {
    const auto* cut = std::get_if<voice::TruncateItem>(&command);
    const bool adds = std::holds_alternative<voice::AddItem>(command);
    const bool gets = std::holds_alternative<voice::GetItem>(command);
    std::string cut_members =
        cut == nullptr ? "" : R"(,"content_index":0)" + Milliseconds("audio_end_ms", cut->seconds);
    Submit({.command = std::move(command)}, [=, this](const Outcome& outcome) {
      if (!outcome.ok()) {
        return channel_.SendError(gets ? WithCode(outcome.status(), "item_retrieve_invalid_item_id")
                                       : outcome.status());
      }
      const voice::Item& item = outcome->items.front();
      const std::string json = ItemJson(item, channel_.dialect());
      if (gets) return channel_.Send("conversation.item.retrieved", R"(,"item":)" + json);
      if (!adds) {
        return channel_.SendAboutItem(
            cut_members.empty() ? "conversation.item.deleted" : "conversation.item.truncated",
            item.id, cut_members);
      }
      for (const bool done : {false, true}) channel_.SendItem(done, outcome->previous_id, json);
    });
  }

  void SubmitAudio(serving::VoiceInput input) {
    Submit(std::move(input), [this](const Outcome& outcome) {
      if (outcome.ok()) return OnSpeech(*outcome);
      stream_failed_ = true;
      channel_.SendError(outcome.status());
    });
  }

  // A request gives up its turn with its first response. Any others are of its answer.
  void Submit(serving::VoiceInput input, Then then) {
    busy_ = true;
    serving::Request request{.sequence_id = id_,
                             .start = !started_,
                             .tied_to_carrier = true,
                             .bytes = std::get<std::string>(input.speech.audio).size(),
                             .body = std::move(input)};
    channel_.socket().Submit(model_, std::move(request),
                             [this, then = std::move(then)](serving::Response response) mutable {
                               const Outcome outcome =
                                   response.status.ok()
                                       ? Outcome(std::get<voice::Event>(std::move(response.event)))
                                       : response.status;
                               if (!then) return OnAnswer(outcome);
                               busy_ = false;
                               started_ |= outcome.ok();
                               std::exchange(then, nullptr)(outcome);
                               channel_.Advance();
                             });
  }

  void OnAnswer(const Outcome& outcome) {
    if (outcome.ok() && outcome->kind == Kind::kAnswer) return response_->SendPiece(*outcome);
    // Clients stop playing at speech_started, and expect it before the cancelled response's end.
    if (outcome.ok()) StartSpeech(*outcome);
    std::exchange(response_, std::nullopt)->SendEnd(outcome);
  }

  // Takes kPartial or kHeard.
  void OnSpeech(const voice::Event& event) {
    StartSpeech(event);
    if (event.kind == Kind::kHeard || !event.speech) StopSpeech(event);
    if (event.kind != Kind::kHeard) return;
    const std::string& id = event.turn_id;
    const std::string transcript = JsonString(event.text);
    channel_.SendAboutItem("input_audio_buffer.committed", id,
                           R"(,"previous_item_id":)" + JsonStringOrNull(event.previous_id));
    channel_.SendItem(/*done=*/false, event.previous_id, TurnJson(id, "null"));
    channel_.SendAboutItem("conversation.item.input_audio_transcription.delta", id,
                           R"(,"content_index":0,"delta":)" + transcript);
    channel_.SendAboutItem("conversation.item.input_audio_transcription.completed", id,
                           absl::StrCat(R"(,"content_index":0,"transcript":)", transcript,
                                        UsageMember(now_ - turn_start_)));
    channel_.SendItem(/*done=*/true, event.previous_id, TurnJson(id, transcript));
    has_audio_ = false;
    turn_start_ = now_;
    if (!event.final) response_.emplace(channel_, settings_.response, "", /*kept=*/true);
  }

  void StartSpeech(const voice::Event& event) {
    if (!settings_.turns().on || !event.speech || !speaking_id_.empty()) return;
    speaking_id_ = event.turn_id;
    turn_start_ = std::min(origin_ + event.speech->start, now_);
    channel_.SendAboutItem("input_audio_buffer.speech_started", speaking_id_,
                           Milliseconds("audio_start_ms", turn_start_));
  }

  void StopSpeech(const voice::Event& event) {
    if (speaking_id_.empty()) return;
    const double end = event.speech ? origin_ + event.speech->end : now_;
    channel_.SendAboutItem("input_audio_buffer.speech_stopped", std::exchange(speaking_id_, {}),
                           Milliseconds("audio_end_ms", std::clamp(end, turn_start_, now_)));
  }

  Channel& channel_;
  const serving::ModelHandle model_;
  const std::string id_ = RandomId("conversation-");
  SessionSettings settings_;
  bool started_ = false;
  bool busy_ = false;
  std::optional<ResponseEvents> response_;

  // Times are seconds of the session's audio.
  double now_ = 0;
  double origin_ = 0;  // of the speech model's stream
  double turn_start_ = 0;
  bool has_audio_ = false;  // in the turn
  bool unflushed_ = false;  // the stream may hold words
  bool stream_failed_ = false;
  std::string speaking_id_;  // from speech_started to speech_stopped
};

}  // namespace

std::unique_ptr<RealtimeSession> MakeConversation(Channel& channel, serving::ModelHandle model,
                                                  std::string name) {
  return std::make_unique<Conversation>(channel, std::move(model), std::move(name));
}

}  // namespace parley::frontend::openai

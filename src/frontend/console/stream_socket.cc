// The WebSocket /parley/stream. See docs/reference/websocket.md.
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/common/audio_sequence.h"
#include "frontend/common/models.h"
#include "frontend/console/routes.h"
#include "frontend/console/stream_messages.h"
#include "json/text.h"
#include "media/audio_writer.h"
#include "serving/triton/parameters.h"
#include "serving/triton/results.h"

namespace parley::frontend {
namespace {

using Cut = AudioSequence::Cut;

std::string MessageOf(const serving::Response& response) {
  std::string json = absl::StrCat(R"({"answered":)", response.final ? "true" : "false");
  if (const auto* transcript = std::get_if<Transcript>(&response.event)) {
    absl::StrAppend(&json, R"(,"result":)", serving::ResultJson({transcript, 1}));
  }
  if (const auto* event = std::get_if<voice::Event>(&response.event)) {
    absl::StrAppend(&json, R"(,"result":)", serving::ResultJson(*event));
    if (event->kind == voice::Event::Kind::kAnswer) {
      AppendJsonString(event->text, json.append(R"(,"text_output":)"));
    }
    if (!event->sound.empty()) {
      std::string bytes;
      media::AppendS16(event->sound, bytes);
      absl::StrAppend(&json, R"(,"audio_output":")", absl::Base64Escape(bytes), "\"");
    }
  }
  return json + "}";
}

class StreamSocket final : public SocketHandler {
 public:
  void OnOpen(WebSocket& socket) override { socket_ = &socket; }

  void OnText(std::string text) override {
    if (ending_) return;
    if (sequence_) return Check(Operate(text));
    socket_->ParseMessage(std::move(text), /*max_quick_bytes=*/0, ParseStreamOpening,
                          [this](absl::StatusOr<StreamOpening> opening) {
                            Check(opening.ok() ? Open(*opening) : opening.status());
                          });
  }

  void OnBinary(std::string bytes) override {
    if (ending_) return;
    if (sequence_) return Submit(sequence_->Next(std::move(bytes)));
    Check(Invalid(R"(audio came first; begin with a text message such as {"model": NAME})"));
  }

 private:
  // Starts the sequence with no audio, so that a refusal comes at once.
  absl::Status Open(StreamOpening& opening) {
    auto model = FindModel(socket_->site(), serving::RequestKind::kConversation, opening.model);
    is_voice_ = model.ok() && !opening.model.empty();
    serving::VoiceInput input;
    input.speech.setup.options.segments = is_voice_;
    PARLEY_RETURN_IF_ERROR(
        is_voice_ ? serving::ReadVoiceParameters(std::move(opening.parameters), true, input)
                  : serving::ReadSpeechParameters(opening.parameters, true, input.speech));
    if (!is_voice_) {
      const StreamOptions& options = input.speech.setup.options;
      model = FindSpeechModel(
          socket_->site(), {opening.model, SpeechUse::kLive, options.language, options.languages});
    }
    PARLEY_RETURN_IF_ERROR(model.status());
    if (!opening.sampling_json.empty()) {
      if (!is_voice_) return Invalid("only a voice model takes sampling_parameters; leave it out");
      input.settings = serving::AnswerSettingsOf(std::move(opening.sampling_json));
    }
    if (!is_voice_ && !opening.messages.empty())
      return Invalid("only a voice model takes messages; leave them out");
    sequence_.emplace(*std::move(model), std::move(input.speech.setup), Partial::kWords);
    const Cut cut = input.speech.finalize ? Cut::kFinalize : Cut::kNone;
    Submit(sequence_->Next("", cut), std::move(input));
    for (voice::Item& message : opening.messages)
      Submit(sequence_->Next(""), {.command = voice::AddItem{std::move(message)}});
    return absl::OkStatus();
  }

  absl::Status Operate(std::string_view text) {
    PARLEY_ASSIGN_OR_RETURN(const StreamOp op, ParseStreamOp(text));
    if (op == StreamOp::kCancel) {
      if (!is_voice_) return Invalid("only a voice model has an answer to cancel; close instead");
      Submit(sequence_->Next(""), {.cancel = true});
    } else {
      ending_ = op == StreamOp::kEnd;
      Submit(sequence_->Next("", ending_ ? Cut::kEnd : Cut::kFinalize));
    }
    return absl::OkStatus();
  }

  // A voice model gets the request's audio within `input`.
  void Submit(serving::Request request, serving::VoiceInput input = {}) {
    const bool unasked = input.command.has_value();  // the client waits for no answer to it
    if (is_voice_) {
      input.speech = std::get<serving::Recognition>(std::move(request.body));
      request.body = std::move(input);
    }
    const bool last = request.end;
    socket_->Submit(sequence_->model(), std::move(request),
                    [this, last, unasked](const serving::Response& response) {
                      if (!response.status.ok()) return Check(response.status);
                      if (closed_ || unasked) return;
                      socket_->Send(MessageOf(response));
                      if (last && response.final) socket_->Close(absl::OkStatus());
                    });
  }

  void Check(const absl::Status& status) {
    if (status.ok() || std::exchange(closed_, true)) return;
    ending_ = true;
    CloseWithError(*socket_, status);
  }

  WebSocket* socket_ = nullptr;
  std::optional<AudioSequence> sequence_;
  bool is_voice_ = false;
  bool ending_ = false;  // later messages are dropped
  bool closed_ = false;
};

}  // namespace

void AddStreamRoute(Router& router) {
  router.Add("GET", "/parley/stream", [](const Exchange& exchange) {
    exchange->Upgrade(std::make_shared<StreamSocket>(), "parley");
  });
}

}  // namespace parley::frontend

#include "frontend/console/stream_socket.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "frontend/common/models.h"
#include "frontend/common/requests.h"
#include "frontend/console/stream_messages.h"
#include "serving/errors.h"
#include "serving/json.h"

namespace parley::frontend {
namespace {

using serving::Invalid;
using Cut = AudioSequence::Cut;

absl::StatusOr<serving::ModelHandle> FindListener(const Site& site, std::string_view name) {
  if (!name.empty()) {
    if (auto voice = FindModel(site, ModelKind::kVoice, name); voice.ok()) return voice;
  }
  return FindSpeechModel(site, name, SpeechUse::kLive);
}

std::string MessageOf(const serving::Response& response) {
  const std::string_view result = BytesOutput(response, "RESULT");
  std::string json = absl::StrCat(R"({"answered":)", response.final ? "true" : "false");
  if (!result.empty()) absl::StrAppend(&json, R"(,"result":)", result);
  if (const std::string_view text = BytesOutput(response, "text_output"); !text.empty()) {
    serving::AppendJsonString(text, json.append(R"(,"text_output":)"));
  }
  return json + "}";
}

class StreamSocket final : public SocketHandler {
 public:
  void OnOpen(WebSocket& socket) override { socket_ = &socket; }

  void OnText(std::string text) override {
    if (ending_) return;
    if (sequence_) return Check(Operate(*sequence_, text));
    // Phrase lists can make it long.
    socket_->Hold(true);
    socket_->RunAside([text = std::move(text)] { return ParseStreamOpening(text); },
                      [this](absl::StatusOr<StreamOpening> opening) {
                        Check(opening.ok() ? Open(*opening) : opening.status());
                        socket_->Hold(false);
                      });
  }

  void OnBinary(std::string bytes) override {
    if (ending_) return;
    if (sequence_) return Submit(*sequence_, sequence_->Next(bytes));
    Check(Invalid(R"(audio came first; begin with a text message such as {"model": NAME})"));
  }

 private:
  // It starts the sequence with no audio, so that a refusal comes at once.
  absl::Status Open(StreamOpening& opening) {
    PARLEY_ASSIGN_OR_RETURN(const serving::ModelHandle model,
                            FindListener(socket_->site(), opening.model));
    is_voice_ = KindOf(model->spec()) == ModelKind::kVoice;
    std::vector<std::string> outputs = {"RESULT"};
    if (is_voice_) outputs.emplace_back("text_output");
    AudioSequence& sequence =
        sequence_.emplace(model, std::move(opening.parameters), std::move(outputs));
    serving::Request request = sequence.Next("");
    if (!opening.sampling_json.empty()) {
      if (!is_voice_) return Invalid("only a voice model takes sampling_parameters; leave it out");
      request.inputs.push_back(
          BytesInput(model->spec(), "sampling_parameters", opening.sampling_json));
    }
    Submit(sequence, std::move(request));
    return absl::OkStatus();
  }

  absl::Status Operate(AudioSequence& sequence, std::string_view text) {
    PARLEY_ASSIGN_OR_RETURN(const StreamOp op, ParseStreamOp(text));
    if (op == StreamOp::kCancel) {
      if (!is_voice_) return Invalid("only a voice model has an answer to cancel; close instead");
      serving::Request request = sequence.Next("");
      request.parameters.emplace_back("op", std::string("cancel"));
      Submit(sequence, std::move(request));
    } else {
      ending_ = op == StreamOp::kEnd;
      Submit(sequence, sequence.Next("", ending_ ? Cut::kEnd : Cut::kFinalize));
    }
    return absl::OkStatus();
  }

  void Submit(const AudioSequence& sequence, serving::Request request) {
    request.plain = false;
    const bool last = request.end;
    socket_->Submit(sequence.model(), std::move(request),
                    [this, last](const serving::Response& response) {
                      if (!response.status.ok()) return Check(response.status);
                      if (closed_) return;
                      socket_->Send(MessageOf(response));
                      if (last && response.final) socket_->Close(absl::OkStatus());
                    });
  }

  // A close frame has room for only the start of a message.
  void Check(const absl::Status& status) {
    if (status.ok() || std::exchange(closed_, true)) return;
    ending_ = true;
    std::string json =
        absl::StrCat(R"({"code":")", absl::StatusCodeToString(status.code()), R"(","error":)");
    serving::AppendJsonString(status.message(), json);
    socket_->Send(json + "}");
    socket_->Close(status);
  }

  WebSocket* socket_ = nullptr;
  std::optional<AudioSequence> sequence_;
  bool is_voice_ = false;
  bool ending_ = false;  // later messages are dropped
  bool closed_ = false;
};

}  // namespace

std::shared_ptr<SocketHandler> NewStreamSocket() { return std::make_shared<StreamSocket>(); }

}  // namespace parley::frontend

#include "frontend/vosk/routes.h"

#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/common/audio_sequence.h"
#include "frontend/common/models.h"
#include "frontend/vosk/control.h"
#include "frontend/vosk/replies.h"
#include "frontend/vosk/sent_audio.h"
#include "media/resampler.h"
#include "serving/parameter_value.h"

namespace parley::frontend {
namespace {

using Cut = AudioSequence::Cut;

// A longer text message has a phrase list, and is parsed on a worker.
constexpr size_t kQuickTextBytes = 4096;

absl::StatusOr<int> InRange(std::string_view name, int64_t value, int least, int most) {
  return serving::ParameterValue(name, value).Integer(least, most);
}

void Shift(Transcript& transcript, double seconds) {
  const auto shift = [seconds](std::vector<Word>& words) {
    for (Word& word : words) {
      word.start += seconds;
      word.end += seconds;
    }
  };
  shift(transcript.words);
  for (Alternative& alternative : transcript.alternatives) shift(alternative.words);
}

// Each message but a config gets exactly one reply, in order.
class VoskSession final : public SocketHandler {
 public:
  explicit VoskSession(vosk::Config config) : config_(std::move(config)) {}

  void OnOpen(WebSocket& socket) override { socket_ = &socket; }
  void OnBinary(std::string bytes) override { Send(std::move(bytes), Cut::kNone); }

  void OnText(std::string text) override {
    socket_->ParseMessage(std::move(text), kQuickTextBytes, vosk::ParseControl,
                          std::bind_front(&VoskSession::OnControl, this));
  }

 private:
  void OnControl(absl::StatusOr<vosk::Control> control) {
    if (ended_) return;
    if (!control.ok()) {
      socket_->Close(control.status());
    } else if (control->kind == vosk::Control::Kind::kConfig) {
      Configure(std::move(control->config));
    } else {
      Send({}, control->kind == vosk::Control::Kind::kEof ? Cut::kEnd : Cut::kFinalize);
    }
  }

  void Configure(vosk::Config later) {
    const int former_rate = *config_.sample_rate;
    const bool names_rate = later.sample_rate.has_value();
    if (!config_.Add(std::move(later)) || !sequence_) return;
    const auto format = sent_.Format(former_rate);
    if (!format.ok()) return socket_->Close(format.status());
    if (!names_rate) config_.sample_rate = format->sample_rate;
    // The sequence's remaining words go out with the next reply.
    socket_->Hold(true);
    Submit({}, Cut::kEnd, [this](std::string_view) { socket_->Hold(false); });
    sequence_.reset();
    origin_ += sent_.Restart(format->sample_rate);
  }

  absl::Status OpenSequence() {
    const std::string language = config_.language.value_or("");
    PARLEY_ASSIGN_OR_RETURN(
        auto model, FindSpeechModel(socket_->site(),
                                    {.name = config_.model.value_or(""), .language = language}));
    PARLEY_ASSIGN_OR_RETURN(const int rate, InRange("sample_rate", *config_.sample_rate,
                                                    media::kMinSampleRate, media::kMaxSampleRate));
    PARLEY_ASSIGN_OR_RETURN(const int alternatives,
                            InRange("alternatives", config_.alternatives.value_or(0), 0,
                                    StreamOptions::kMaxAlternatives));
    serving::StreamSetup setup{
        .options = {.sample_rate = rate,
                    .segments = true,
                    .alternatives = alternatives,
                    .phrases = config_.phrases.value_or(std::vector<std::string>()),
                    .language = language},
        .pcm_encoding = PcmEncoding::kS16};
    sequence_.emplace(std::move(model), std::move(setup), Partial::kText);
    return absl::OkStatus();
  }

  void Send(std::string audio, Cut cut) {
    if (ended_) return;
    if (const absl::Status opened = sequence_ ? absl::OkStatus() : OpenSequence(); !opened.ok())
      return socket_->Close(opened);
    ended_ = cut == Cut::kEnd;
    sent_.Add(audio);
    const vosk::Shape shape{.words = config_.words.value_or(true),
                            .alternatives = config_.alternatives.value_or(0) > 0};
    Submit(std::move(audio), cut, [this, cut, shape](std::string_view partial) {
      socket_->Send(closed_.empty() && cut == Cut::kNone
                        ? vosk::PartialReply(partial)
                        : vosk::FinalReply(std::exchange(closed_, {}), shape));
      if (cut == Cut::kEnd) socket_->Close(absl::OkStatus());
    });
  }

  // Keeps the utterances that close, and gives `then` the partial text.
  template <typename Then>
  void Submit(std::string audio, Cut cut, Then then) {
    socket_->Submit(sequence_->model(), sequence_->Next(std::move(audio), cut),
                    [this, then, origin = origin_](serving::Response response) {
                      if (!response.status.ok()) return socket_->Close(response.status);
                      auto* transcript = std::get_if<Transcript>(&response.event);
                      const bool partial = transcript != nullptr && !transcript->final;
                      if (transcript != nullptr && !partial) {
                        Shift(*transcript, origin);
                        closed_.push_back(std::move(*transcript));
                      }
                      if (response.final) then(partial ? transcript->text : "");
                    });
  }

  WebSocket* socket_ = nullptr;
  vosk::Config config_;
  vosk::SentAudio sent_;
  double origin_ = 0;  // the seconds of audio in earlier sequences
  std::optional<AudioSequence> sequence_;
  std::vector<Transcript> closed_;  // the final results that are not yet sent
  bool ended_ = false;
};

}  // namespace

void AddVoskRoutes(Router& router, int sample_rate) {
  router.Add("GET", "*", [sample_rate](const Exchange& exchange) {
    // Telephone systems send no config, but their URL can be set.
    const HttpRequest& request = exchange->request();
    vosk::Config config{.model = std::string(request.Query("model")),
                        .language = std::string(request.Query("language")),
                        .sample_rate = sample_rate};
    const std::string_view rate = request.Query("sample_rate");
    if (!rate.empty() && !absl::SimpleAtoi(rate, &*config.sample_rate))
      return exchange->Fail(Invalid("the URL's sample_rate must be a whole number"));
    exchange->Upgrade(std::make_shared<VoskSession>(std::move(config)));
  });
}

}  // namespace parley::frontend

// Text to speech.
#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "frontend/common/models.h"
#include "frontend/openai/audio/voices.h"
#include "frontend/openai/field.h"
#include "frontend/openai/routes.h"
#include "media/audio_writer.h"

namespace parley::frontend::openai {
namespace {

using serving::RequestKind;

// A larger body is parsed on a worker.
constexpr size_t kMaxQuickBytes = 16 << 10;
// A voice has no tokens to count.
constexpr std::string_view kDoneEvent =
    R"({"type":"speech.audio.done","usage":{"input_tokens":0,"output_tokens":0,"total_tokens":0}})";

struct SpeechRequest {
  std::string model;
  std::string voice;
  serving::Synthesis synthesis{.options = {.sample_rate = media::AudioWriter::kCommonRate}};
  media::OutputFormat format{};
  bool events = false;
};

absl::StatusOr<media::OutputFormat> ReadFormat(const Field& field) {
  std::string names;
  for (const media::OutputFormat& format : media::OutputFormat::All()) {
    if (!format.streams) continue;
    if (format.name == (field.given() ? field.text() : "mp3")) return format;
    absl::StrAppend(&names, names.empty() ? "one of " : ", ", format.name);
  }
  return field.Refuse(names);
}

// `instructions` is ignored, as by OpenAI's tts-1.
absl::StatusOr<SpeechRequest> ReadRequest(std::string_view text) {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(text, "the body"));
  const Field body(&json, Field::Api::kAudio);
  const Field voice = body["voice"].is_object() ? body["voice"]["id"] : body["voice"];
  const Field stream = body["stream_format"];
  const Field speed = body["speed"];
  PARLEY_RETURN_IF_ERROR(body["model"].CheckText());
  PARLEY_RETURN_IF_ERROR(voice.CheckText());
  PARLEY_RETURN_IF_ERROR(body["input"].Expect(!body["input"].text().empty(), "the text to speak"));
  PARLEY_RETURN_IF_ERROR(
      speed.CheckNumber(SynthesisOptions::kMinSpeed, SynthesisOptions::kMaxSpeed));
  PARLEY_RETURN_IF_ERROR(stream.Expect(
      !stream.given() || stream.text() == "audio" || stream.text() == "sse", "audio or sse"));
  SpeechRequest request{.model = std::string(body["model"].text()),
                        .voice = std::string(voice.text()),
                        .events = stream.text() == "sse"};
  PARLEY_ASSIGN_OR_RETURN(request.format, ReadFormat(body["response_format"]));
  request.synthesis.text = body["input"].text();
  if (speed.given()) request.synthesis.options.speed = speed.json().get<float>();
  return request;
}

// `voice` is one of the model's speakers, a served model, one of OpenAI's, or a speaker's number.
absl::StatusOr<serving::ModelHandle> Choose(const Site& site, SpeechRequest& request) {
  const std::string& name = request.model;
  auto model = FindModel(site, RequestKind::kSynthesis, name);
  if (!model.ok() &&
      (name.starts_with("tts-") || (name.starts_with("gpt-") && absl::StrContains(name, "-tts")))) {
    model = FindModel(site, RequestKind::kSynthesis, "");
  }
  if (!model.ok()) return ModelError(model.status());
  const std::string& voice = request.voice;
  const auto& speakers = (*model)->capabilities().synthesizer->info().speakers;
  if (!voice.empty() && std::ranges::count(speakers, voice) == 0) {
    auto served = FindModel(site, RequestKind::kSynthesis, voice);
    if (served.ok()) return served;
    if (IsOpenAiVoice(voice)) return model;
    if (speakers.empty()) {
      return Blame("voice", Invalid("there is no voice ", Quote(voice), "; use ",
                                    Quote((*model)->spec().name),
                                    ", another served synthesis model, or one of OpenAI's voices"));
    }
  }
  request.synthesis.options.speaker = voice;
  return model;
}

// The response begins with the first sound, so that an error before it has its HTTP status.
class Speech : public std::enable_shared_from_this<Speech> {
 public:
  Speech(Exchange exchange, const SpeechRequest& request)
      : exchange_(std::move(exchange)), format_(request.format), events_(request.events) {}

  void OnResponse(serving::Response response) {
    if (!response.status.ok()) return exchange_->Fail(Explain(response.status));
    const auto self = shared_from_this();
    exchange_->RunInOrder(
        format_.name == "pcm" || format_.name == "wav",
        [self, sound = std::get<Sound>(std::move(response.event))] { return self->Encode(sound); },
        std::bind_front(&Speech::Send, self, response.final));
  }

 private:
  static absl::Status Explain(const absl::Status& status) {
    const std::string field = BlamedField(status);
    if (field == "text") return Blame("input", status);
    return field == "speaker" ? Blame("voice", status) : status;
  }

  absl::StatusOr<std::string> Encode(const Sound& sound) {
    if (writer_ == nullptr) {
      const auto keep = [this](std::string_view bytes) {
        encoded_ += bytes;
        return absl::OkStatus();
      };
      PARLEY_ASSIGN_OR_RETURN(
          writer_, media::AudioWriter::Open(format_, media::AudioWriter::kCommonRate, {keep}));
    }
    PARLEY_RETURN_IF_ERROR(writer_->Write(sound.samples, sound.last));
    return std::exchange(encoded_, {});
  }

  void Send(bool last, absl::StatusOr<std::string> bytes) {
    if (!bytes.ok()) return exchange_->Fail(bytes.status());
    if (!events_) {
      exchange_->StartStream({.content_type = std::string(format_.content_type)});
      exchange_->Write(*std::move(bytes));
    } else if (!bytes->empty()) {
      exchange_->SendEvent(absl::StrCat(R"({"type":"speech.audio.delta","audio":")",
                                        absl::Base64Escape(*bytes), "\"}"));
    }
    if (last && events_) exchange_->SendEvent(kDoneEvent);
    if (last) exchange_->EndStream();
  }

  const Exchange exchange_;
  const media::OutputFormat format_;
  const bool events_;
  std::string encoded_;
  std::unique_ptr<media::AudioWriter> writer_;
};

void Begin(const Exchange& exchange, absl::StatusOr<SpeechRequest> request) {
  if (!request.ok()) return exchange->Fail(request.status());
  absl::StatusOr<serving::ModelHandle> model = Choose(exchange->site(), *request);
  if (!model.ok()) return exchange->Fail(model.status());
  auto speech = std::make_shared<Speech>(exchange, *request);
  exchange->Submit(*std::move(model),
                   {.bytes = request->synthesis.text.size(), .body = std::move(request->synthesis)},
                   std::bind_front(&Speech::OnResponse, std::move(speech)));
}

}  // namespace

void AddSpeechRoute(Router& router) {
  router.Add("POST", "/v1/audio/speech", [](const Exchange& exchange) {
    exchange->ReadBody([exchange](std::string body) {
      const bool quick = body.size() <= kMaxQuickBytes;
      exchange->RunInOrder(
          quick, [body = std::move(body)] { return ReadRequest(body); },
          std::bind_front(Begin, exchange));
    });
  });
}

}  // namespace parley::frontend::openai

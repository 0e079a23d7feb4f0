#include <filesystem>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/mailbox.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/common/fetch.h"
#include "cli/common/inputs.h"
#include "cli/common/progress.h"
#include "cli/common/raw_audio_flags.h"
#include "cli/common/sound_file.h"
#include "cli/common/terminal_text.h"
#include "cli/talk/voice_link.h"
#include "json/text.h"
#include "parley/recognizer.h"
#include "recordings/recording_feed.h"
#include "voice/events.h"

namespace parley::cli {
namespace {

// A Kaldi model, since Whisper does not give each word as it is spoken.
constexpr const char* kDefaultStreamingModel = "vosk-model-small-en-us-0.15";
// Short, since the endpoint and an interruption are noticed only at the end of a chunk.
constexpr double kChunkSeconds = 0.02;
constexpr int kOutputRate = media::AudioWriter::kCommonRate;
constexpr int kMaxUnansweredChunks = 256;

struct Settings {
  bool speaks() const { return !output.empty(); }

  std::string file = "-";
  std::string model;
  std::string speech_model;
  std::string voice;
  std::string output;
  std::string format = "text";
  std::string system;
  std::string language;
  double temperature = kDefaultTemperature;
  std::optional<int> max_tokens;
  std::optional<int> endpoint_silence_ms;
  std::optional<int> interrupt_words;
  RawAudioFlags raw;
  ServerFlags server;
  ServeFlags local;
};

// The audio and the responses share a mailbox, so that neither waits for the other.
using Message = std::variant<absl::Status, DecodedChunk, VoiceResponse>;

class EventPrinter {
 public:
  EventPrinter(bool json, bool to_stderr) : json_(json), to_stderr_(to_stderr) {}

  absl::Status Show(const std::string& result) {
    PARLEY_ASSIGN_OR_RETURN(auto members, ParseJsonMembers(result, "RESULT"));
    const std::string& event = members["event"];
    const std::string text = TerminalText(members["text"]);
    const bool is_partial = event == "partial";
    const std::string& utterances = members["utterances"];
    if (event == "answer" && text.empty()) return absl::OkStatus();
    if (is_partial && text == partial_ && utterances.empty()) return absl::OkStatus();
    if (is_partial || event == "heard") partial_ = is_partial ? text : "";
    if (json_) return Write(TerminalText(result) + "\n");
    Warn(utterances);
    if (is_partial) {
      // A partial result would overwrite the answer's line.
      if (!answering_) progress_.ShowPartial(text);
      return absl::OkStatus();
    }
    progress_.Clear();
    answering_ = event == "heard" || event == "answer";
    if (event == "heard") return Write(absl::StrCat("> ", text, "\n"));
    if (event == "answer") return Write(text);
    return Write(event == "interrupted" ? " [interrupted]\n" : "\n");
  }

 private:
  absl::Status Write(const std::string& text) const {
    if (!to_stderr_) return Print(text);
    std::cerr << text;
    return absl::OkStatus();
  }

  void Warn(const std::string& utterances) {
    for (const auto& utterance : nlohmann::json::parse(utterances, nullptr, false)) {
      if (!utterance.contains("warnings")) continue;
      for (const auto& warning : utterance["warnings"]) {
        if (warning.is_string() && warned_.insert(warning.get<std::string>()).second) {
          LogWarning(warning.get<std::string>());
        }
      }
    }
  }

  const bool json_;
  const bool to_stderr_;
  Progress progress_{0};
  std::string partial_;
  bool answering_ = false;
  std::set<std::string> warned_;
};

absl::Status CheckUse(const Settings& settings) {
  if (settings.file == "-") PARLEY_RETURN_IF_ERROR(CheckAudioIsPiped());
  if (settings.server.has_address() &&
      (!settings.speech_model.empty() || !settings.voice.empty() ||
       settings.local.language.any_given() || settings.local.engine.tunes_recognizer())) {
    return WrongUse("with --server, the flags of how the models run belong to `parley serve`");
  }
  if (!settings.voice.empty() && !settings.speaks()) {
    return WrongUse("the sound needs a place: add `--output - | aplay`, or `--output answers.wav`");
  }
  PARLEY_RETURN_IF_ERROR(settings.raw.CheckUse());
  return settings.server.CheckUse();
}

absl::StatusOr<std::unique_ptr<VoiceLink>> Open(const Settings& settings,
                                                VoiceLink::OnResponse on_response) {
  if (settings.server.has_address()) {
    return OpenRemoteVoice(settings.server, settings.model, settings.speaks(),
                           std::move(on_response));
  }
  ServeFlags flags = settings.local;
  flags.models = {
      "speech=" + (settings.speech_model.empty() ? kDefaultStreamingModel : settings.speech_model),
      "chat=" + (settings.model.empty() ? kDefaultLanguageModel : settings.model)};
  flags.voices = {"voice=speech,chat"};
  if (settings.speaks()) {
    flags.models.push_back("say=" + (settings.voice.empty() ? kDefaultVoice : settings.voice));
    flags.voices.front() += ",say";
  }
  flags.idle_timeout_secs = kMaxSeconds;
  return OpenLocalVoice(flags, std::move(on_response));
}

void DescribeConversation(const Settings& settings, int sample_rate, VoiceChunk& first) {
  auto& parameters = first.parameters;
  parameters["sample_rate"] = absl::StrCat(sample_rate);
  if (settings.speaks()) parameters["output_sample_rate"] = absl::StrCat(kOutputRate);
  if (!settings.system.empty()) parameters["system"] = settings.system;
  if (!settings.language.empty()) parameters["language"] = settings.language;
  if (settings.endpoint_silence_ms) {
    parameters["endpoint_silence_ms"] = absl::StrCat(*settings.endpoint_silence_ms);
  }
  std::error_code ignored;
  if (settings.interrupt_words) {
    parameters["interrupt_words"] = absl::StrCat(*settings.interrupt_words);
  } else if (std::filesystem::is_regular_file(settings.file == "-" ? "/dev/stdin" : settings.file,
                                              ignored)) {
    // A file comes at once, so each turn would cut off the answer to the one before.
    parameters["interrupt_words"] = "0";
  }
  first.sampling_json = absl::StrCat(
      R"({"temperature":)", settings.temperature,
      settings.max_tokens ? absl::StrCat(R"(,"max_tokens":)", *settings.max_tokens) : "", "}");
}

absl::Status Talk(const Settings& settings) {
  PARLEY_RETURN_IF_ERROR(CheckUse(settings));
  PARLEY_RETURN_IF_ERROR(settings.local.engine.Apply());
  std::unique_ptr<SoundFile> sound;
  if (settings.speaks()) {
    PARLEY_ASSIGN_OR_RETURN(sound, SoundFile::Open(settings.output));
    PARLEY_RETURN_IF_ERROR(sound->Begin(kOutputRate));
  }
  const auto mailbox = std::make_shared<Mailbox<Message>>();
  const auto put = [mailbox](auto item) {
    mailbox->Put(item.ok() ? Message(*std::move(item)) : Message(item.status()));
  };
  PARLEY_ASSIGN_OR_RETURN(const auto link, Open(settings, put));
  const auto feed = std::make_shared<RecordingFeed>(
      Input{.file = settings.file}.recording(),
      FeedOptions{.chunk_seconds = kChunkSeconds,
                  .read = {.raw = settings.raw.format(), .live = true}});

  EventPrinter printer(settings.format == "json", settings.output == "-");
  bool first = true;
  bool reading = false;
  bool all_sent = false;
  for (int unanswered = 0; !all_sent || unanswered > 0;) {
    if (!all_sent && unanswered < kMaxUnansweredChunks && !std::exchange(reading, true)) {
      feed->ReadAsync(put);
    }
    Message item = mailbox->Take();
    if (const auto* failure = std::get_if<absl::Status>(&item)) return *failure;
    if (const auto* response = std::get_if<VoiceResponse>(&item)) {
      PARLEY_RETURN_IF_ERROR(printer.Show(response->result));
      if (!response->sound.empty()) PARLEY_RETURN_IF_ERROR(sound->Write(response->sound));
      unanswered -= response->final ? 1 : 0;
      continue;
    }
    auto& decoded = std::get<DecodedChunk>(item);
    for (const std::string& warning : decoded.warnings) LogWarning(warning);
    VoiceChunk chunk{std::move(decoded.tracks.front()), std::exchange(first, false), decoded.last};
    if (chunk.first) DescribeConversation(settings, decoded.sample_rate, chunk);
    PARLEY_RETURN_IF_ERROR(link->Send(std::move(chunk)));
    ++unanswered;
    reading = false;
    all_sent = decoded.last;
  }
  return sound == nullptr ? absl::OkStatus() : sound->Finish();
}

}  // namespace

Command TalkCommand() {
  auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = {
      {"FILE", &settings->file, "The audio; - is standard input"},
      {"--model SOURCE", &settings->model,
       "A language model's folder or Hugging Face name; with --server, a voice model's name there",
       absl::StrCat(kDefaultLanguageModel, ", or the server's only voice model")},
      {"--speech-model SOURCE", &settings->speech_model,
       "A speech model's folder, or a name that `parley pull` takes", kDefaultStreamingModel},
      {"--output FILE", &settings->output,
       "Speak the answers into this file, as `parley speak` does. With -, they go to standard "
       "output as WAV, and the text to standard error"},
      {"--voice SOURCE", &settings->voice, "The Piper voice for --output", kDefaultVoice},
      SystemPromptFlag(&settings->system),
      TemperatureFlag(&settings->temperature),
      MaxTokensFlag(&settings->max_tokens),
      {"--format", &settings->format, Choices{"text", "json"},
       "Print the turns and their answers, or a line of JSON for each event"},
      settings->server.AddressFlag(
          "Use a voice model of `parley serve`, at its gRPC port, instead of loading models")};
  const FlagGroup listening = {
      "Listening",
      {LanguageCodeFlag(&settings->language),
       EndpointSilenceFlag(&settings->endpoint_silence_ms),
       {"--interrupt-words N", &settings->interrupt_words,
        Range{0, voice::TurnRules::kMaxInterruptWords},
        "How many spoken words cut off an answer; 0 is never, for a pipe faster than speech",
        absl::StrCat(voice::TurnRules().interrupt_words, ", or 0 for a file")}}};
  ServeFlags& local = settings->local;
  return {.name = "talk",
          .summary = "Speak to a language model, with audio from a pipe",
          .flags = std::move(flags),
          .groups = {listening, settings->raw.Group(), local.engine.HardwareGroup(),
                     local.language.ModelGroup(), local.language.MediaGroup(),
                     settings->server.AccessGroup()},
          .run = [settings] { return Talk(*settings); }};
}

}  // namespace parley::cli

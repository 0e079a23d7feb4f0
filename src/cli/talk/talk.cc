#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "cli/commands.h"
#include "cli/common/audio_feed.h"
#include "cli/common/progress.h"
#include "cli/common/raw_audio_flags.h"
#include "cli/common/terminal_text.h"
#include "cli/talk/voice_link.h"
#include "parley/recognizer.h"
#include "serving/models/llm/parse_json.h"

namespace parley::cli {
namespace {

// Unlike Whisper, it has each word as it is spoken.
constexpr const char* kDefaultListener = "vosk-model-small-en-us-0.15";
constexpr double kChunkSeconds = 0.1;
constexpr int kMaxUnansweredChunks = 256;
constexpr double kIdleSeconds = 365.0 * 24 * 3600;

struct Settings {
  std::string file = "-";
  std::string model;
  std::string speech_model;
  std::string format = "text";
  std::string system;
  std::string language;
  std::optional<double> temperature;
  std::optional<int> max_tokens;
  std::optional<int> endpoint_silence_ms;
  std::optional<int> interrupt_words;
  RawAudioFlags raw;
  ServerFlags server;
  ServeFlags local;
};

// Brings the audio and the responses to the main thread, so that neither waits for the other.
class Inbox {
 public:
  using Item = std::variant<absl::Status, AudioPiece, VoiceResponse>;

  template <typename T>
  void Put(absl::StatusOr<T> item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(item.ok() ? Item(*std::move(item)) : Item(item.status()));
    filled_.notify_one();
  }

  Item Take() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !items_.empty(); });
    Item item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Item> items_;  // guarded by mutex_
};

class EventPrinter {
 public:
  explicit EventPrinter(bool json) : json_(json) {}

  absl::Status Show(const std::string& result) {
    PARLEY_ASSIGN_OR_RETURN(auto members, serving::ReadJsonMembers("RESULT", result));
    const std::string& event = members["event"];
    const std::string text = TerminalText(members["text"]);
    const bool is_partial = event == "partial";
    const std::string& utterances = members["utterances"];
    if (is_partial && text == partial_ && utterances.empty()) return absl::OkStatus();
    if (is_partial || event == "heard") partial_ = is_partial ? text : "";
    if (json_) return Print(TerminalText(result) + "\n");
    Warn(utterances);
    if (is_partial) {
      // It would overwrite the answer's line.
      if (!answering_) progress_.ShowPartial(text);
      return absl::OkStatus();
    }
    progress_.Clear();
    answering_ = event == "heard" || event == "answer";
    if (event == "heard") return Print(absl::StrCat("> ", text, "\n"));
    if (event == "answer") return Print(text);
    return Print(event == "interrupted" ? " [interrupted]\n" : "\n");
  }

 private:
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
  Progress progress_{0};
  std::string partial_;
  bool answering_ = false;
  std::set<std::string> warned_;
};

absl::Status CheckUse(const Settings& settings) {
  if (settings.file == "-" && isatty(STDIN_FILENO) != 0) {
    return WrongUse("standard input is a terminal; pipe audio into it, or name a file");
  }
  if (settings.server.has_address() &&
      (!settings.speech_model.empty() || settings.local.language.any_given() ||
       settings.local.engine.tunes_recognizer())) {
    return WrongUse("with --server, the flags of how the models run belong to `parley serve`");
  }
  PARLEY_RETURN_IF_ERROR(settings.raw.CheckUse());
  return settings.server.CheckUse();
}

absl::StatusOr<std::unique_ptr<VoiceLink>> Open(const Settings& settings,
                                                VoiceLink::OnResponse on_response) {
  if (settings.server.has_address()) {
    return OpenRemoteVoice(settings.server, settings.model, std::move(on_response));
  }
  ServeFlags flags = settings.local;
  flags.models = {
      "speech=" + (settings.speech_model.empty() ? kDefaultListener : settings.speech_model),
      "chat=" + (settings.model.empty() ? kDefaultLanguageModel : settings.model)};
  flags.voices = {"voice=speech,chat"};
  flags.idle_timeout_secs = kIdleSeconds;
  return OpenLocalVoice(flags, std::move(on_response));
}

void DescribeConversation(const Settings& settings, int sample_rate, VoiceChunk& first) {
  auto& parameters = first.parameters;
  parameters["sample_rate"] = absl::StrCat(sample_rate);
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
      R"({"temperature":)", settings.temperature.value_or(kDefaultTemperature),
      settings.max_tokens ? absl::StrCat(R"(,"max_tokens":)", *settings.max_tokens) : "", "}");
}

absl::Status Talk(const Settings& settings) {
  PARLEY_RETURN_IF_ERROR(CheckUse(settings));
  PARLEY_RETURN_IF_ERROR(settings.local.engine.Apply());
  const auto inbox = std::make_shared<Inbox>();
  const auto put = [inbox](auto item) { inbox->Put(std::move(item)); };
  PARLEY_ASSIGN_OR_RETURN(const auto link, Open(settings, put));
  const auto feed = std::make_shared<AudioFeed>(
      Input{.file = settings.file},
      FeedOptions{.piece_seconds = kChunkSeconds, .raw = settings.raw.format()},
      WorkerPool::Shared());

  EventPrinter printer(settings.format == "json");
  bool first = true;
  bool reading = false;
  bool all_sent = false;
  for (int unanswered = 0; !all_sent || unanswered > 0;) {
    if (!all_sent && unanswered < kMaxUnansweredChunks && !std::exchange(reading, true)) {
      feed->ReadAsync(put);
    }
    Inbox::Item item = inbox->Take();
    if (const auto* failure = std::get_if<absl::Status>(&item)) return *failure;
    if (const auto* response = std::get_if<VoiceResponse>(&item)) {
      PARLEY_RETURN_IF_ERROR(printer.Show(response->result));
      unanswered -= response->final ? 1 : 0;
      continue;
    }
    auto& piece = std::get<AudioPiece>(item);
    for (const std::string& warning : piece.warnings) LogWarning(warning);
    VoiceChunk chunk{std::move(piece.tracks.front()), std::exchange(first, false), piece.last};
    if (chunk.first) DescribeConversation(settings, piece.sample_rate, chunk);
    PARLEY_RETURN_IF_ERROR(link->Send(std::move(chunk)));
    ++unanswered;
    reading = false;
    all_sent = piece.last;
  }
  return absl::OkStatus();
}

}  // namespace

Command TalkCommand() {
  auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = {
      {"FILE", "The audio (default: -, which is standard input)", &settings->file},
      {"--model",
       absl::StrCat("The language model: a folder or a hub name (default: ", kDefaultLanguageModel,
                    "); with --server, a voice model's name there"),
       &settings->model, "SOURCE"},
      {"--speech-model", absl::StrCat("The speech model (default: ", kDefaultListener, ")"),
       &settings->speech_model, "SOURCE"},
      {.name = "--format",
       .help = "Print the turns and their answers, or a line of JSON for each event",
       .value = &settings->format,
       .choices = {"text", "json"}},
      {"--system", "The system prompt", &settings->system, "TEXT"},
      {"--language", "For Whisper, the spoken language (default: detected)", &settings->language,
       "CODE"},
      NumberFlag("--temperature", "0 always takes the likeliest token (default: 0.3)",
                 &settings->temperature, 0, 100),
      NumberFlag("--max-tokens", "The most tokens in an answer", &settings->max_tokens, 1),
      NumberFlag("--endpoint-silence-ms", "The pause that ends a turn (default: the model's)",
                 &settings->endpoint_silence_ms, 1, StreamOptions::kMaxEndpointSilenceMs),
      NumberFlag("--interrupt-words",
                 "The words that cut off an answer; 0 is never (default: 2, or 0 for a file)",
                 &settings->interrupt_words, 0, 100)};
  settings->raw.AddTo(flags);
  settings->server.AddTo(flags, "Use a voice model of `parley serve`, at its gRPC port");
  settings->local.engine.AddCommonTo(flags);
  settings->local.language.AddTo(flags);
  return {.name = "talk",
          .summary = "Speak to a language model, with audio from a pipe",
          .flags = std::move(flags),
          .run = [settings] { return Talk(*settings); }};
}

}  // namespace parley::cli

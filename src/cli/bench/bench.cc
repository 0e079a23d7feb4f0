#include <algorithm>
#include <future>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "cli/bench/load_report.h"
#include "cli/bench/load_run.h"
#include "cli/bench/load_search.h"
#include "cli/commands.h"
#include "cli/common/inputs.h"
#include "cli/common/references.h"
#include "cli/common/seconds.h"
#include "cli/common/server_flags.h"
#include "cli/common/word_errors.h"
#include "frontend/grpc/server.h"
#include "media/audio_reader.h"
#include "media/resampler.h"

namespace parley::cli {
namespace {

constexpr int kMaxStreams = 10'000;
constexpr size_t kMaxSamples = size_t{1} << 28;  // 1 GiB, or 4.6 hours at 16 kHz
constexpr int kDefaultChunkMs = 200;
constexpr double kNoticeableLagMs = 20;
constexpr const char* kNoAnswers = "nothing was answered in time; raise --duration-secs";

struct Settings {
  std::vector<std::string> files;
  ServerFlags server{absl::StrCat(frontend::GrpcOptions().host, ":", frontend::GrpcOptions().port)};
  std::string model;
  std::string pace = "real-time";
  std::string format = "text";
  std::string reference;
  int streams = 10;
  int max_streams = kMaxStreams;
  int connections = 16;
  int sample_rate = LoadOptions().sample_rate;
  std::optional<int> chunk_ms;
  bool no_partials = false;
  double warmup_secs = ToSeconds(LoadOptions().warmup);
  double duration_secs = ToSeconds(LoadOptions().duration);
  double timeout_secs = ToSeconds(LoadOptions().timeout);
  std::optional<double> latency_bound_ms;
  LanguageLoadOptions language;
};

absl::StatusOr<Samples> ReadRecording(const std::string& file, int rate, size_t max_samples) {
  PARLEY_ASSIGN_OR_RETURN(media::AudioReader reader, media::AudioReader::OpenFile(file));
  PARLEY_ASSIGN_OR_RETURN(media::Resampler resampler,
                          media::Resampler::Create(reader.sample_rate(), rate));
  std::vector<float> samples;
  while (!reader.ended()) {
    PARLEY_ASSIGN_OR_RETURN(const auto second, reader.ReadMixed(reader.sample_rate()));
    resampler.Process(second, samples);
    if (reader.ended()) resampler.Flush(samples);
    if (samples.size() > max_samples) {
      return absl::ResourceExhaustedError(absl::StrCat(
          file, ": the recordings exceed ", kMaxSamples / rate, " s in all; name fewer"));
    }
  }
  // Looping over an empty recording would take no time, and so never end.
  if (std::cmp_less(samples.size(), rate / 100)) {
    return Invalid(file, ": has less than 10 ms of audio");
  }
  for (const std::string& warning : reader.warnings()) LogWarning(warning);
  samples.shrink_to_fit();
  return std::make_shared<const std::vector<float>>(std::move(samples));
}

absl::StatusOr<LoadOptions> OptionsFor(const Settings& settings, const client::SpeechModel& model) {
  LoadOptions options = {.real_time = settings.pace == "real-time",
                         .partials = !settings.no_partials,
                         .sample_rate = settings.sample_rate,
                         .warmup = FromSeconds(settings.warmup_secs),
                         .duration = FromSeconds(settings.duration_secs),
                         .timeout = FromSeconds(settings.timeout_secs)};
  options.chunk_samples =
      int64_t{settings.chunk_ms.value_or(kDefaultChunkMs)} * settings.sample_rate / 1000;
  if (model.fixed_samples == 0) return options;
  if (!settings.chunk_ms) options.chunk_samples = model.fixed_samples;
  if (options.chunk_samples == model.fixed_samples ||
      (options.chunk_samples < model.fixed_samples && model.has_sample_count)) {
    return options;
  }
  return WrongUse(absl::StrCat("--chunk-ms gives ", options.chunk_samples,
                               " samples, but the model takes ", model.fixed_samples,
                               "; leave the flag out"));
}

class SpeechBench {
 public:
  explicit SpeechBench(const Settings& settings) : settings_(settings) {}

  absl::Status Run() {
    if (settings_.latency_bound_ms && settings_.pace != "real-time") {
      return WrongUse("--latency-bound-ms is about live streams, so it needs --pace real-time");
    }
    PARLEY_RETURN_IF_ERROR(Connect(1));
    report_.model = connections_.front().model.name;
    PARLEY_ASSIGN_OR_RETURN(report_.options, OptionsFor(settings_, connections_.front().model));
    PARLEY_RETURN_IF_ERROR(ReadInputs());
    PARLEY_RETURN_IF_ERROR(PrintText(FormatLoadHeading(report_)));
    absl::Status status = settings_.latency_bound_ms ? Search() : MeasureOnce();
    if (settings_.format == "json" && !report_.runs.empty()) {
      PARLEY_RETURN_IF_ERROR(Print(FormatLoadJson(report_)));
    }
    return status;
  }

 private:
  absl::Status PrintText(std::string_view text) const {
    return settings_.format == "text" ? Print(text) : absl::OkStatus();
  }

  absl::Status Connect(int streams) {
    while (std::ssize(connections_) < std::min(streams, settings_.connections)) {
      PARLEY_ASSIGN_OR_RETURN(auto connection, settings_.server.ConnectSpeech(settings_.model));
      connections_.push_back(std::move(connection));
    }
    return absl::OkStatus();
  }

  absl::Status ReadInputs() {
    const std::vector<Input> inputs = ListInputs(settings_.files);
    size_t room = kMaxSamples;
    for (const Input& input : inputs) {
      PARLEY_RETURN_IF_ERROR(input.status);
      PARLEY_ASSIGN_OR_RETURN(Samples audio,
                              ReadRecording(input.file, settings_.sample_rate, room));
      room -= audio->size();
      recordings_.push_back(std::move(audio));
    }
    if (settings_.reference.empty()) return absl::OkStatus();
    PARLEY_ASSIGN_OR_RETURN(references_, ReadReferences(settings_.reference, inputs));
    return absl::OkStatus();
  }

  std::optional<LoadReport::Accuracy> Score(const LoadResult& result) const {
    LoadReport::Accuracy accuracy;
    for (const auto& [index, text] : result.texts) {
      if (references_.empty() || !references_[index]) continue;
      WordAligner aligner(*references_[index]);
      aligner.Add(text);
      accuracy.counts += aligner.errors();
      ++accuracy.recordings;
    }
    return accuracy.counts.words > 0 ? std::optional(accuracy) : std::nullopt;
  }

  absl::StatusOr<LoadResult> Measure(int streams) {
    PARLEY_RETURN_IF_ERROR(Connect(streams));
    LoadOptions options = report_.options;
    options.streams = streams;
    const auto ended = std::make_shared<std::promise<LoadResult>>();
    const auto start_stream = [this](size_t index, LoadStream::Handlers handlers) {
      return StartLoadStream(connections_[index % connections_.size()], std::move(handlers));
    };
    PARLEY_RETURN_IF_ERROR(
        StartLoad(Clock::System(), start_stream, recordings_, options,
                  [ended](LoadResult result) { ended->set_value(std::move(result)); }));
    LoadResult result = ended->get_future().get();
    report_.runs.push_back({.result = result, .accuracy = Score(result)});
    PARLEY_RETURN_IF_ERROR(PrintText(FormatLoadRow(report_.runs.back())));
    if (const double lag = result.send_lag.PercentileMs(99); lag > kNoticeableLagMs) {
      LogWarning(absl::StrCat("1% of chunks left ", lag, " ms late or more, and the latencies ",
                              "include that; give this process a core of its own"));
    }
    return result;
  }

  static absl::Status ErrorsOf(const LoadResult& result) {
    if (result.errors == 0) return absl::OkStatus();
    return absl::UnknownError(absl::StrCat("errors with ", result.streams, " streams: ",
                                           result.errors, "; the first: ", result.first_error));
  }

  absl::Status MeasureOnce() {
    PARLEY_ASSIGN_OR_RETURN(const LoadResult result, Measure(settings_.streams));
    if (result.errors == 0 && result.audio_seconds == 0) {
      return absl::DeadlineExceededError(kNoAnswers);
    }
    return ErrorsOf(result);
  }

  absl::StatusOr<bool> MeetsBound(int streams) {
    PARLEY_ASSIGN_OR_RETURN(const LoadResult result, Measure(streams));
    if (result.errors > 0) {
      LogWarning(ErrorsOf(result).message());
      // A server that is gone must not pass for one that is overloaded.
      PARLEY_RETURN_IF_ERROR(settings_.server.ConnectSpeech(settings_.model).status());
      return false;
    }
    if (result.final.count() == 0) {
      return absl::InvalidArgumentError(
          "no recording ended during the measurement; use shorter ones, or raise --duration-secs");
    }
    return result.final.PercentileMs(99) <= *settings_.latency_bound_ms;
  }

  absl::Status Search() {
    PARLEY_ASSIGN_OR_RETURN(const int most,
                            FindMostStreams(settings_.streams, settings_.max_streams,
                                            [this](int streams) { return MeetsBound(streams); }));
    report_.latency_bound_ms = settings_.latency_bound_ms;
    report_.most_streams = most;
    const std::string bound =
        absl::StrCat("a p99 final latency of ", *settings_.latency_bound_ms, " ms");
    if (most == 0) return absl::UnknownError(absl::StrCat("not even one stream holds ", bound));
    return PrintText(absl::StrCat("Most streams within ", bound, ": ", most,
                                  most == settings_.max_streams ? " (--max-streams)\n" : "\n"));
  }

  const Settings& settings_;
  std::vector<SpeechServer> connections_;
  std::vector<Samples> recordings_;
  std::vector<std::optional<std::string>> references_;  // empty, or one for each recording
  LoadReport report_;
};

absl::Status BenchLanguage(const Settings& settings, LanguageServer first) {
  if (!settings.files.empty() || settings.latency_bound_ms || !settings.reference.empty()) {
    return WrongUse(absl::StrCat(
        first.model.name,
        " is a language model, which takes no FILE, --reference or --latency-bound-ms"));
  }
  LanguageLoadReport report{.model = first.model.name, .options = settings.language};
  report.options.sessions = settings.streams;
  report.options.warmup = FromSeconds(settings.warmup_secs);
  report.options.duration = FromSeconds(settings.duration_secs);
  std::vector<LanguageServer> connections;
  connections.push_back(std::move(first));
  while (std::ssize(connections) < std::min(settings.streams, settings.connections)) {
    PARLEY_ASSIGN_OR_RETURN(auto connection, settings.server.ConnectLanguage(report.model));
    connections.push_back(std::move(connection));
  }
  PARLEY_ASSIGN_OR_RETURN(report.result, RunLanguageLoad(connections, report.options));
  PARLEY_RETURN_IF_ERROR(
      Print(settings.format == "json" ? FormatLoadJson(report) : FormatLoadText(report)));
  if (report.result.errors > 0) {
    return absl::UnknownError(absl::StrCat("sessions that failed: ", report.result.errors,
                                           "; the first: ", report.result.first_error));
  }
  if (report.result.meter.tokens > 0) return absl::OkStatus();
  return absl::DeadlineExceededError(kNoAnswers);
}

// A named model's metadata tells its kind. Without a name, recordings mean speech.
absl::Status RunBench(const Settings& settings) {
  PARLEY_RETURN_IF_ERROR(settings.server.CheckUse());
  if (!settings.files.empty() && settings.model.empty()) return SpeechBench(settings).Run();
  absl::StatusOr<LanguageServer> server = settings.server.ConnectLanguage(settings.model);
  if (server.ok()) return BenchLanguage(settings, *std::move(server));
  if (!absl::IsInvalidArgument(server.status())) return server.status();
  if (!settings.files.empty()) return SpeechBench(settings).Run();
  return WrongUse(absl::StrCat(server.status().message(), "; for a speech model, name a FILE"));
}

}  // namespace

Command BenchCommand() {
  auto settings = std::make_shared<Settings>();
  constexpr int kDay = 24 * 3600;
  constexpr int kMaxWords = 1'000'000;
  std::vector<Flag> flags = {
      {"FILE", &settings->files,
       "For a speech model: recordings, folders or Kaldi lists, which each stream plays in turn"},
      settings->server.AddressFlag(
          "The gRPC port of Parley, or of another server of Triton's protocol"),
      {"--model NAME", &settings->model, "A speech or language model of the server",
       "its only speech model if there is a FILE, else its only language model"},
      {"--streams,--sessions N", &settings->streams, Range{1, kMaxStreams},
       "How many streams or sessions run at once; a search starts here"},
      {"--duration-secs SECS", &settings->duration_secs, Range{0.1, kDay},
       "The seconds that a measurement lasts"},
      {"--warmup-secs SECS", &settings->warmup_secs, Range{0, kDay},
       "The seconds of load before a measurement"},
      {"--connections N", &settings->connections, Range{1, 1000},
       "How many TCP connections the streams or sessions share"},
      {"--format", &settings->format, Choices{"text", "json"},
       "Print a table with a row for each run, or one line of JSON at the end"}};
  const FlagGroup speech = {
      "Speech models",
      {{"--pace", &settings->pace, Choices{"real-time", "flat-out"},
        "Send audio as it is spoken, or as fast as the server takes it"},
       {"--latency-bound-ms MS", &settings->latency_bound_ms, Range{0.001, 1000 * kDay},
        "Search for the most real-time streams within this p99 final latency, in milliseconds"},
       {"--max-streams N", &settings->max_streams, Range{1, kMaxStreams},
        "The most streams that a search tries"},
       {"--timeout-secs SECS", &settings->timeout_secs, Range{0.1, 600},
        "In real time, a final result this many seconds late is an error and ends the run"},
       {"--chunk-ms MS", &settings->chunk_ms, Range{10, 60'000},
        "The milliseconds of audio in one request",
        absl::StrCat("the model's fixed length, or ", kDefaultChunkMs)},
       {"--sample-rate HZ", &settings->sample_rate,
        Range{media::kMinSampleRate, media::kMaxSampleRate},
        "The rate at which audio is sent. Servers other than Parley need the model's rate"},
       {"--no-partials", &settings->no_partials,
        "Ask for final results only: earlier chunks ask for CTM instead of TEXT"},
       {"--reference FILE", &settings->reference,
        "Also report the word error rate, against lines of a recording's key and its words"}}};
  LanguageLoadOptions& load = settings->language;
  const FlagGroup language = {
      "Language models",
      {{"--prompt-words N", &load.prompt_words, Range{1, kMaxWords},
        "The random words that are unique to each prompt, about a token each"},
       {"--shared-words N", &load.shared_words, Range{0, kMaxWords},
        "The words of a prefix that all prompts share"},
       {"--max-tokens N", &load.max_tokens, Range{1},
        "The exact number of tokens in each answer"}}};
  return {.name = "bench",
          .summary = "Measure a server's throughput and latency",
          .flags = std::move(flags),
          .groups = {speech, language, settings->server.AccessGroup()},
          .run = [settings] { return RunBench(*settings); }};
}

}  // namespace parley::cli

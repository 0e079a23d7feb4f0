#include <algorithm>
#include <future>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/bench/load_report.h"
#include "cli/bench/load_run.h"
#include "cli/bench/load_search.h"
#include "cli/commands.h"
#include "cli/common/inputs.h"
#include "cli/common/references.h"
#include "cli/common/server_flags.h"
#include "cli/common/word_errors.h"
#include "media/audio_reader.h"
#include "media/resampler.h"

namespace parley::cli {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxStreams = 10'000;
constexpr size_t kMaxSamples = size_t{1} << 28;  // 1 GiB, or 4.6 hours at 16 kHz
constexpr int kDefaultChunkMs = 200;
constexpr double kNoticeableLagMs = 20;

struct Settings {
  std::vector<std::string> files;
  ServerFlags server{"127.0.0.1:8001"};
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
  std::optional<double> warmup_secs;
  std::optional<double> duration_secs;
  std::optional<double> timeout_secs;
  std::optional<double> latency_bound_ms;
  LanguageLoadOptions language;
};

absl::StatusOr<Recording> ReadRecording(const std::string& file, int rate, size_t max_samples) {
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
  // Playing it over and over would take no time, and so never end.
  if (std::cmp_less(samples.size(), rate / 100)) {
    return absl::InvalidArgumentError(absl::StrCat(file, ": has less than 10 ms of audio"));
  }
  for (const std::string& warning : reader.warnings()) LogWarning(warning);
  samples.shrink_to_fit();
  return std::make_shared<const std::vector<float>>(std::move(samples));
}

absl::StatusOr<LoadOptions> OptionsFor(const Settings& settings, const client::SpeechModel& model) {
  LoadOptions options = {.real_time = settings.pace == "real-time",
                         .partials = !settings.no_partials,
                         .sample_rate = settings.sample_rate};
  const auto set = [](Clock::Duration& duration, std::optional<double> seconds) {
    if (seconds) duration = std::chrono::round<Clock::Duration>(*seconds * 1s);
  };
  set(options.warmup, settings.warmup_secs);
  set(options.duration, settings.duration_secs);
  set(options.timeout, settings.timeout_secs);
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

class Bench {
 public:
  explicit Bench(const Settings& settings) : settings_(settings) {}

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
    if (inputs.empty()) return absl::InvalidArgumentError("the arguments name no recording");
    size_t room = kMaxSamples;
    for (const Input& input : inputs) {
      PARLEY_RETURN_IF_ERROR(input.refusal);
      PARLEY_ASSIGN_OR_RETURN(Recording audio,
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
      accuracy.errors += aligner.errors().errors();
      accuracy.words += aligner.errors().words;
      ++accuracy.recordings;
    }
    return accuracy.words > 0 ? std::optional(accuracy) : std::nullopt;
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
      return absl::DeadlineExceededError("nothing was answered in time; raise --duration-secs");
    }
    return ErrorsOf(result);
  }

  absl::StatusOr<bool> Holds(int streams) {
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
                                            [this](int streams) { return Holds(streams); }));
    report_.search = {.bound_ms = *settings_.latency_bound_ms, .most_streams = most};
    const std::string bound =
        absl::StrCat("a p99 final latency of ", *settings_.latency_bound_ms, " ms");
    if (most == 0) return absl::UnknownError(absl::StrCat("not even one stream holds ", bound));
    return PrintText(absl::StrCat("Most streams within ", bound, ": ", most,
                                  most == settings_.max_streams ? " (--max-streams)\n" : "\n"));
  }

  const Settings& settings_;
  std::vector<SpeechServer> connections_;
  std::vector<Recording> recordings_;
  std::vector<std::optional<std::string>> references_;  // empty, or one for each recording
  LoadReport report_;
};

absl::Status BenchLanguage(const Settings& settings, LanguageServer first) {
  if (!settings.files.empty() || settings.latency_bound_ms || !settings.reference.empty()) {
    return WrongUse(absl::StrCat(first.model.name,
                                 " is a language model, which takes no FILE, --reference or "
                                 "--latency-bound-ms"));
  }
  LanguageLoadReport report{.model = first.model.name, .options = settings.language};
  const auto duration = [](std::optional<double> seconds, Clock::Duration usual) {
    return seconds ? std::chrono::round<Clock::Duration>(*seconds * 1s) : usual;
  };
  report.options.sessions = settings.streams;
  report.options.warmup = duration(settings.warmup_secs, LoadOptions().warmup);
  report.options.duration = duration(settings.duration_secs, LoadOptions().duration);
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
  return absl::DeadlineExceededError("nothing was answered in time; raise --duration-secs");
}

// A named model's metadata tells its kind. Without a name, recordings mean speech.
absl::Status RunBench(const Settings& settings) {
  PARLEY_RETURN_IF_ERROR(settings.server.CheckUse());
  if (!settings.files.empty() && settings.model.empty()) return Bench(settings).Run();
  absl::StatusOr<LanguageServer> server = settings.server.ConnectLanguage(settings.model);
  if (server.ok()) return BenchLanguage(settings, *std::move(server));
  if (!absl::IsInvalidArgument(server.status())) return server.status();
  if (!settings.files.empty()) return Bench(settings).Run();
  return WrongUse(absl::StrCat(server.status().message(), "; for a speech model, name a FILE"));
}

}  // namespace

Command BenchCommand() {
  auto settings = std::make_shared<Settings>();
  constexpr int kDay = 24 * 3600;
  std::vector<Flag> flags = {
      {.name = "FILE",
       .help = "For a speech model: recordings, which each stream plays in turn",
       .value = &settings->files},
      {.name = "--model",
       .help = "A speech or language model of the server (default: the only one of its kind)",
       .value = &settings->model,
       .value_name = "NAME"},
      NumberFlag("--streams,--sessions",
                 "How many streams or sessions run at once; where a search starts",
                 &settings->streams, 1, kMaxStreams),
      {.name = "--pace",
       .help = "Send audio as it is spoken, or as fast as the server takes it",
       .value = &settings->pace,
       .choices = {"real-time", "flat-out"}},
      NumberFlag("--latency-bound-ms", "Search for the most streams within this p99 final latency",
                 &settings->latency_bound_ms, 0.001, 1000 * kDay),
      NumberFlag("--max-streams", "Where a search stops", &settings->max_streams, 1, kMaxStreams),
      NumberFlag("--warmup-secs", "How long streams run before the measurement (default: 5)",
                 &settings->warmup_secs, 0, kDay),
      NumberFlag("--duration-secs", "How long the measurement lasts (default: 30)",
                 &settings->duration_secs, 0.1, kDay),
      NumberFlag("--timeout-secs", "A final result this late ends a real-time run (default: 10)",
                 &settings->timeout_secs, 0.1, 600),
      NumberFlag("--chunk-ms", "The audio in a request (default: the model's fixed length, or 200)",
                 &settings->chunk_ms, 10, 60'000),
      NumberFlag("--sample-rate", "The rate at which audio is sent", &settings->sample_rate,
                 media::kMinSampleRate, media::kMaxSampleRate),
      {.name = "--no-partials",
       .help = "Ask for final results only",
       .value = &settings->no_partials},
      NumberFlag("--connections", "How many TCP connections the streams share",
                 &settings->connections, 1, 1000),
      {.name = "--reference",
       .help = "Also report the word error rate, against lines of a key and words",
       .value = &settings->reference,
       .value_name = "FILE"},
      NumberFlag("--prompt-words", "For a language model: the words of its own in each prompt",
                 &settings->language.prompt_words, 1, 1'000'000),
      NumberFlag("--shared-words", "The words before those, which all prompts share",
                 &settings->language.shared_words, 0, 1'000'000),
      NumberFlag("--max-tokens", "The tokens in each answer", &settings->language.max_tokens, 1),
      {.name = "--format",
       .help = "What to print",
       .value = &settings->format,
       .choices = {"text", "json"}}};
  settings->server.AddTo(flags, "Parley, or another server of Triton's gRPC protocol");
  return {.name = "bench",
          .summary = "Measure a server's throughput and latency",
          .flags = std::move(flags),
          .run = [settings] { return RunBench(*settings); }};
}

}  // namespace parley::cli

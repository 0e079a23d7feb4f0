#include <unistd.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/file_batch.h"
#include "cli/output_formats.h"
#include "cli/phrase_files.h"
#include "cli/timings.h"

namespace parley::cli {
namespace {

constexpr int kOpenFilesPerThread = 16;
// Well within the usual limit of 1,024 descriptors.
constexpr int kMaxOpenFiles = 512;

struct Settings {
  std::vector<std::string> files;
  std::string model = "vosk-model-small-en-us-0.15";
  std::string format = "text";
  std::string phrases;
  std::string boost;
  int alternatives = 0;
  std::optional<int> endpoint_silence_ms;
  bool timings = false;
  EngineFlags engine;
};

absl::Status CheckUse(const Settings& settings) {
  const auto from_stdin = std::ranges::count(settings.files, "-");
  if (from_stdin > 1) return WrongUse("standard input (-) can be read only once");
  if (from_stdin == 1 && isatty(STDIN_FILENO) != 0) {
    return WrongUse("standard input is a terminal; pipe audio into it, or name a file");
  }
  if (settings.format == "lattice" && isatty(STDOUT_FILENO) != 0) {
    return WrongUse("lattices are binary; redirect the output to a file or a pipe");
  }
  return absl::OkStatus();
}

std::string Format(const Settings& settings, const FileResult& result, std::string_view key) {
  if (settings.format == "json") return FormatJson(result);
  if (!result.status.ok()) return "";
  if (settings.format == "ctm") return FormatCtm(result, key);
  if (settings.format == "lattice") return FormatLattice(result, key);
  return FormatText(result, settings.files.size() > 1);
}

absl::Status Transcribe(const Settings& settings) {
  PARLEY_RETURN_IF_ERROR(CheckUse(settings));
  PARLEY_RETURN_IF_ERROR(settings.engine.ApplyThreads());
  StreamOptions stream = {.endpoint_silence_ms = settings.endpoint_silence_ms,
                          .alternatives = settings.alternatives};
  if (!settings.phrases.empty()) {
    PARLEY_ASSIGN_OR_RETURN(stream.phrases, ReadPhrases(settings.phrases));
  }
  if (!settings.boost.empty()) {
    PARLEY_ASSIGN_OR_RETURN(stream.boost, ReadBoosts(settings.boost));
  }
  const auto timings = std::make_shared<Timings>();
  RecognizerOptions engine = settings.engine.recognizer_options();
  engine.on_batch = [timings](const BatchReport& batch) { timings->AddBatch(batch); };
  PARLEY_ASSIGN_OR_RETURN(const auto recognizer, LoadRecognizer(settings.model, engine));
  timings->MarkLoaded();
  const FileBatchOptions options = {
      .max_open_files =
          std::min(kMaxOpenFiles, kOpenFilesPerThread * WorkerPool::Shared().concurrency()),
      .lattice = settings.format == "lattice",
      .stream = stream};
  const size_t count = settings.files.size();
  RecordingKeys keys;
  absl::Status last_failure;
  int failures = 0;
  PARLEY_RETURN_IF_ERROR(
      TranscribeFiles(*recognizer, settings.files, options, [&](const FileResult& result) {
        timings->AddFile(result.duration, result.decoding);
        for (const std::string& warning : result.warnings) LogWarning(warning);
        if (!result.status.ok()) {
          ++failures;
          last_failure = result.status;
          if (count > 1) LogError(result.status.message());
        }
        return Print(Format(settings, result, keys.Next(result.file)));
      }));
  if (settings.timings) std::fputs(timings->Json().c_str(), stderr);
  if (failures == 0 || count == 1) return last_failure;
  return absl::UnknownError(absl::StrCat(failures, " of ", count, " files failed"));
}

}  // namespace

Command TranscribeCommand() {
  auto settings = std::make_shared<Settings>();
  Command command = {
      .name = "transcribe",
      .summary = "Print the words of recordings",
      .flags = {{.name = "FILE",
                 .help = "Audio or video files; - is standard input",
                 .value = &settings->files,
                 .required = true},
                {.name = "--model",
                 .help = "A model's folder, or its published name",
                 .value = &settings->model,
                 .value_name = "SOURCE"},
                {.name = "--format",
                 .help = "What to print",
                 .value = &settings->format,
                 .choices = {"text", "json", "ctm", "lattice"}},
                {.name = "--phrases",
                 .help = "Recognise only these: a phrase a line, or a JSON list",
                 .value = &settings->phrases,
                 .value_name = "FILE"},
                {.name = "--boost",
                 .help = "Favour these: a phrase and an optional weight a line, or a JSON object",
                 .value = &settings->boost,
                 .value_name = "FILE"},
                {.name = "--alternatives",
                 .help = "List the N best texts of each segment in JSON",
                 .value = &settings->alternatives,
                 .value_name = "N",
                 .range = {{0, 100}}},
                {.name = "--endpoint-silence-ms",
                 .help = "The pause that ends a segment (default: the model's)",
                 .value = &settings->endpoint_silence_ms,
                 .value_name = "MS",
                 .range = {{1, 60'000}}},
                {.name = "--timings",
                 .help = "Print the seconds of each stage to standard error, as JSON",
                 .value = &settings->timings}},
      .run = [settings] { return Transcribe(*settings); }};
  settings->engine.AddTo(command.flags);
  return command;
}

}  // namespace parley::cli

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

namespace parley::cli {
namespace {

constexpr int kOpenFilesPerThread = 16;
// Well within the usual limit of 1,024 descriptors.
constexpr int kMaxOpenFiles = 512;

struct Settings {
  std::vector<std::string> files;
  std::string model = "vosk-model-small-en-us-0.15";
  std::string format = "text";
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
  PARLEY_ASSIGN_OR_RETURN(const auto recognizer,
                          LoadRecognizer(settings.model, settings.engine.recognizer_options()));
  const FileBatchOptions options = {
      .max_open_files =
          std::min(kMaxOpenFiles, kOpenFilesPerThread * WorkerPool::Shared().concurrency()),
      .lattice = settings.format == "lattice"};
  const size_t count = settings.files.size();
  RecordingKeys keys;
  absl::Status last_failure;
  int failures = 0;
  PARLEY_RETURN_IF_ERROR(
      TranscribeFiles(*recognizer, settings.files, options, [&](const FileResult& result) {
        for (const std::string& warning : result.warnings) LogWarning(warning);
        if (!result.status.ok()) {
          ++failures;
          last_failure = result.status;
          if (count > 1) LogError(result.status.message());
        }
        return Print(Format(settings, result, keys.Next(result.file)));
      }));
  if (failures == 0 || count == 1) return last_failure;
  return absl::UnknownError(absl::StrCat(failures, " of ", count, " files failed"));
}

}  // namespace

Command TranscribeCommand() {
  auto settings = std::make_shared<Settings>();
  Command command = {.name = "transcribe",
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
                                .choices = {"text", "json", "ctm", "lattice"}}},
                     .run = [settings] { return Transcribe(*settings); }};
  settings->engine.AddTo(command.flags);
  return command;
}

}  // namespace parley::cli

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <memory>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/common/fetch.h"
#include "cli/common/references.h"
#include "cli/transcribe/output_folder.h"
#include "cli/transcribe/phrase_files.h"
#include "cli/transcribe/remote_recognizer.h"
#include "cli/transcribe/reporter.h"
#include "cli/transcribe/transcribe_flags.h"
#include "subtitles/csv.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

// Few, since a server limits its streams and has other clients too.
constexpr int kOpenFilesOnServer = 16;

std::atomic<bool> interrupted = false;

// The first Ctrl-C ends the audio, so that the last words are not lost. A second ends the program.
void FinishOnInterrupt() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

TranscriptionPlan SkipFinished(TranscriptionPlan all) {
  TranscriptionPlan rest;
  std::set<fs::path> planned;
  for (size_t i = 0; i < all.inputs.size(); ++i) {
    std::error_code error;
    const fs::path& output = all.output_files[i];
    if (fs::is_regular_file(output, error) || !planned.insert(output).second) continue;
    rest.inputs.push_back(std::move(all.inputs[i]));
    rest.output_files.push_back(output);
    if (!all.references.empty()) rest.references.push_back(std::move(all.references[i]));
  }
  if (const size_t done = all.inputs.size() - rest.inputs.size(); done > 0) {
    LogInfo(
        absl::StrCat("skipping ", done, " of ", all.inputs.size(), " recordings, which are done"));
    if (!all.references.empty()) LogWarning("the word error rate leaves out what is skipped");
  }
  return rest;
}

absl::StatusOr<TranscriptionPlan> MakePlan(const TranscribeFlags& flags) {
  TranscriptionPlan plan = {.inputs = ListInputs(flags.files)};
  if (!flags.reference.empty()) {
    // The only input's own error says more than a missing reference would.
    if (plan.inputs.size() == 1) PARLEY_RETURN_IF_ERROR(plan.inputs.front().status);
    PARLEY_ASSIGN_OR_RETURN(plan.references, ReadReferences(flags.reference, plan.inputs));
  }
  if (flags.output_dir.empty()) return plan;
  const std::string extension = flags.format == "text"      ? ".txt"
                                : flags.format == "lattice" ? ".lat"
                                                            : "." + flags.format;
  PARLEY_ASSIGN_OR_RETURN(plan.output_files,
                          AssignOutputFiles(flags.output_dir, plan.inputs, extension));
  return SkipFinished(std::move(plan));
}

absl::StatusOr<TranscribeOptions> BatchOptions(const TranscribeFlags& flags) {
  TranscribeOptions options = {
      .stream = flags.stream,
      .read = {.raw = flags.raw.format(), .track = flags.track.value_or(0), .live = flags.live},
      .separate_channels = flags.separate_channels,
      .lattice = flags.format == "lattice",
      .max_open_files = flags.server.has_address() ? kOpenFilesOnServer : 0,
      .stop = &interrupted};
  if (!flags.phrases.empty()) {
    PARLEY_ASSIGN_OR_RETURN(options.stream.phrases, ReadPhrases(flags.phrases));
  }
  if (!flags.boost.empty()) {
    PARLEY_ASSIGN_OR_RETURN(options.stream.boost, ReadBoosts(flags.boost));
  }
  return options;
}

absl::StatusOr<std::unique_ptr<Recognizer>> OpenRecognizer(const TranscribeFlags& flags,
                                                           std::shared_ptr<Timings> timings) {
  if (flags.server.has_address()) return ConnectRecognizer(flags.server, flags.model);
  const bool named = !IsDefaultSpeechModel(flags.model);
  if (!named && flags.engine.tunes_kaldi()) return WrongUse(kKaldiFlagsNeedModel);
  PARLEY_ASSIGN_OR_RETURN(RecognizerOptions options, flags.engine.FetchRecognizerOptions());
  if (flags.timings) {
    options.on_batch = [timings](const BatchReport& batch) { timings->AddBatch(batch); };
  }
  std::string source = named ? flags.model : kDefaultSpeechModel;
  if (!named) {
    LogInfo(kDefaultSpeechCredit);
    // Spares the download of a part that would never run.
    if (flags.boost.empty() && (flags.stream.translate || !flags.stream.prompt.empty())) {
      source = kDefaultSpeechParts[1];
    }
  }
  absl::Status no_lookahead =
      WrongUse("--lookahead-ms is for a Nemotron model; name one with --model");
  if (options.lookahead_ms && !named) return no_lookahead;
  PARLEY_ASSIGN_OR_RETURN(auto recognizer, LoadRecognizer(source, options, ShowDownloads()));
  if (options.lookahead_ms && !recognizer->info().streaming) return no_lookahead;
  for (const auto& note : recognizer->info().notes) LogInfo(absl::StrCat(source, ": ", note));
  return recognizer;
}

absl::Status TryEmptyStream(Recognizer& recognizer, const StreamOptions& options,
                            bool lattice = false) {
  PARLEY_ASSIGN_OR_RETURN(const auto stream, recognizer.OpenStream(options));
  return stream->Push({.last = true, .lattice = lattice}).status();
}

absl::Status CheckList(Recognizer& recognizer, const std::string& file,
                       const StreamOptions& options) {
  if (file.empty()) return absl::OkStatus();
  const absl::Status status = TryEmptyStream(recognizer, options);
  return {status.code(), absl::StrCat(file, ": ", status.message())};
}

// Reports an option that the model refuses once, and not for each recording.
absl::Status CheckOptions(Recognizer& recognizer, const TranscribeFlags& flags,
                          const TranscribeOptions& batch) {
  PARLEY_RETURN_IF_ERROR(CheckList(recognizer, flags.phrases, {.phrases = batch.stream.phrases}));
  PARLEY_RETURN_IF_ERROR(CheckList(recognizer, flags.boost, {.boost = batch.stream.boost}));
  const StreamOptions& stream = batch.stream;
  if (!batch.lattice && !stream.translate && stream.language.empty() && stream.prompt.empty()) {
    return absl::OkStatus();
  }
  return TryEmptyStream(recognizer, stream, batch.lattice);
}

absl::Status Transcribe(const TranscribeFlags& flags) {
  const auto timings = std::make_shared<Timings>();
  PARLEY_RETURN_IF_ERROR(flags.CheckUse());
  PARLEY_RETURN_IF_ERROR(flags.engine.Apply());
  PARLEY_ASSIGN_OR_RETURN(const TranscribeOptions options, BatchOptions(flags));
  PARLEY_ASSIGN_OR_RETURN(const TranscriptionPlan plan, MakePlan(flags));
  if (plan.inputs.empty()) return absl::OkStatus();
  PARLEY_ASSIGN_OR_RETURN(const auto recognizer, OpenRecognizer(flags, timings));
  PARLEY_RETURN_IF_ERROR(CheckOptions(*recognizer, flags, options));
  timings->MarkLoaded();

  if (flags.live) FinishOnInterrupt();
  const FormatOptions format = {.format = flags.format,
                                .with_name = flags.several() && flags.output_dir.empty(),
                                .live = flags.live,
                                .own_file = !flags.output_dir.empty(),
                                .layout = flags.layout()};
  if (format.format == "csv" && !format.own_file)
    PARLEY_RETURN_IF_ERROR(Print(subtitles::kCsvHeader));
  Reporter reporter(plan, format, !flags.live && !flags.no_progress, *timings);
  std::vector<Recording> recordings;
  recordings.reserve(plan.inputs.size());
  for (const Input& input : plan.inputs) recordings.push_back(input.recording());
  PARLEY_RETURN_IF_ERROR(TranscribeFiles(*recognizer, std::move(recordings), options, reporter));
  absl::Status outcome = reporter.Finish();
  if (flags.timings) std::fputs(timings->Json().c_str(), stderr);
  return outcome;
}

}  // namespace

Command TranscribeCommand() {
  auto flags = std::make_shared<TranscribeFlags>();
  return {.name = "transcribe",
          .summary = "Print the words of recordings",
          .flags = flags->CommonFlags(),
          .groups = flags->Groups(),
          .run = [flags] { return Transcribe(*flags); }};
}

}  // namespace parley::cli

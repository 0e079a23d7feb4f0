#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <memory>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "cli/commands.h"
#include "cli/common/default_speech.h"
#include "cli/common/fetch.h"
#include "cli/common/references.h"
#include "cli/transcribe/csv.h"
#include "cli/transcribe/output_folder.h"
#include "cli/transcribe/phrase_files.h"
#include "cli/transcribe/remote_recognizer.h"
#include "cli/transcribe/reporter.h"
#include "cli/transcribe/transcribe_flags.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kOpenFilesPerThread = 16;
// Well within the usual limit of 1,024 descriptors.
constexpr int kMaxOpenFiles = 512;
// Few, since a server limits its streams and has other clients too.
constexpr int kOpenFilesOnServer = 16;
constexpr double kLiveChunkSeconds = 0.1;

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

absl::StatusOr<FileBatchOptions> BatchOptions(const TranscribeFlags& flags) {
  const int for_threads = kOpenFilesPerThread * WorkerPool::Shared().concurrency();
  FileBatchOptions options = {.max_open_files = flags.server.has_address()
                                                    ? kOpenFilesOnServer
                                                    : std::min(kMaxOpenFiles, for_threads),
                              .lattice = flags.format == "lattice",
                              .live = flags.live,
                              .feed = {.separate_channels = flags.separate_channels,
                                       .read = {.raw = flags.raw.format(),
                                                .track = flags.track.value_or(0),
                                                .live = flags.live}},
                              .stream = flags.stream,
                              .stop = &interrupted};
  if (flags.live) options.feed.chunk_seconds = kLiveChunkSeconds;
  if (!flags.phrases.empty()) {
    PARLEY_ASSIGN_OR_RETURN(options.stream.phrases, ReadPhrases(flags.phrases));
  }
  if (!flags.boost.empty()) {
    PARLEY_ASSIGN_OR_RETURN(options.stream.boost, ReadBoosts(flags.boost));
  }
  return options;
}

absl::StatusOr<std::unique_ptr<Recognizer>> Load(const std::string& source,
                                                 const RecognizerOptions& options) {
  PARLEY_ASSIGN_OR_RETURN(const fs::path folder, FetchSpeechModel(source, options));
  PARLEY_ASSIGN_OR_RETURN(auto recognizer, Recognizer::Load(folder, options));
  if (options.lookahead_ms && !recognizer->info().streaming)
    return WrongUse("--lookahead-ms is for a Nemotron model; name one with --model");
  for (const auto& note : recognizer->info().notes) LogInfo(absl::StrCat(source, ": ", note));
  return recognizer;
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
  if (named) return Load(flags.model, options);
  LogInfo(kDefaultSpeechCredit);
  PARLEY_ASSIGN_OR_RETURN(auto fallback, Load(kDefaultSpeechParts[1], options));
  // Spares the download of a part that would never run.
  if (flags.boost.empty() && (flags.stream.translate || !flags.stream.prompt.empty()))
    return fallback;
  PARLEY_ASSIGN_OR_RETURN(const auto main, Load(kDefaultSpeechParts[0], options));
  return Recognizer::WithFallback(*main, *fallback);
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
                          const FileBatchOptions& batch) {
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
  PARLEY_ASSIGN_OR_RETURN(const FileBatchOptions options, BatchOptions(flags));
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
  if (format.format == "csv" && !format.own_file) PARLEY_RETURN_IF_ERROR(Print(kCsvHeader));
  Reporter reporter(plan, format, !flags.live && !flags.no_progress, *timings);
  PARLEY_RETURN_IF_ERROR(
      TranscribeFiles(*recognizer, WorkerPool::Shared(), plan.inputs, options, reporter));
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

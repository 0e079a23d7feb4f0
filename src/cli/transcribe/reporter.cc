#include "cli/transcribe/reporter.h"

#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "cli/common/command.h"
#include "cli/transcribe/output_folder.h"

namespace parley::cli {

Reporter::Reporter(const TranscriptionPlan& plan, const FormatOptions& format, bool show_progress,
                   Timings& timings)
    : plan_(plan),
      format_(format),
      timings_(timings),
      progress_(show_progress ? plan.inputs.size() : 0) {}

Reporter::Pending& Reporter::PendingOf(size_t file) {
  Pending& pending = pending_[file];
  if (pending.document == nullptr) {
    pending.document = Document::Create(format_, plan_.inputs[file], spools_);
    if (!plan_.references.empty() && plan_.references[file]) {
      pending.aligner.emplace(*plan_.references[file]);
    }
  }
  return pending;
}

absl::Status Reporter::OnTranscript(size_t file, int channel, const Transcript& transcript) {
  Pending& pending = PendingOf(file);
  if (pending.aligner && transcript.final) pending.aligner->Add(transcript.text);
  if (format_.live) return ShowLive(*pending.document, channel, transcript);
  pending.document->Add(channel, transcript);
  return absl::OkStatus();
}

absl::Status Reporter::ShowLive(Document& document, int channel, const Transcript& transcript) {
  if (!transcript.final && transcript.text == partials_[channel]) return absl::OkStatus();
  partials_[channel] = transcript.final ? "" : transcript.text;
  progress_.Clear();
  document.Add(channel, transcript);
  PARLEY_RETURN_IF_ERROR(document.Drain(Print));
  if (format_.format == "json") return absl::OkStatus();  // it has the partial results itself
  std::string line;
  for (const auto& [number, words] : partials_) {
    if (words.empty()) continue;
    const std::string label = number == 0 ? "" : absl::StrCat("[", number, "] ");
    absl::StrAppend(&line, line.empty() ? "" : " ", label, words);
  }
  progress_.ShowPartial(line);
  return absl::OkStatus();
}

absl::Status Reporter::OnProgress(double seconds, double fraction) {
  progress_.Advance(seconds, fraction);
  return absl::OkStatus();
}

absl::Status Reporter::OnEnd(size_t file, const FileResult& result) {
  progress_.EndFile();
  progress_.Clear();
  timings_.AddFile(result.duration, result.decode_cpu_time);
  for (const std::string& warning : result.warnings) LogWarning(warning);
  Pending& pending = PendingOf(file);
  if (!result.status.ok()) {
    ++failures_;
    last_failure_ = result.status;
    if (plan_.inputs.size() > 1) LogError(result.status.message());
  } else if (pending.aligner) {
    word_errors_ += pending.aligner->errors();
    ++scored_;
  }
  pending.aligner.reset();
  pending.document->Finish(result);
  pending.ended = true;
  if (plan_.output_files.empty()) return PrintInOrder();

  const std::unique_ptr<Document> document = std::move(pending.document);
  pending_.erase(file);
  return result.status.ok() ? WriteAtomically(plan_.output_files[file], *document)
                            : absl::OkStatus();
}

absl::Status Reporter::PrintInOrder() {
  for (auto next = pending_.begin();
       next != pending_.end() && next->first == printed_ && next->second.ended; ++printed_) {
    PARLEY_RETURN_IF_ERROR(next->second.document->Drain(Print));
    next = pending_.erase(next);
  }
  return absl::OkStatus();
}

void Reporter::PrintErrorRate() const {
  if (const size_t left_out = plan_.inputs.size() - scored_; left_out > 0) {
    LogWarning(
        absl::StrFormat("the word error rate leaves out %d of %d recordings: %d failed, %d "
                        "without a reference",
                        left_out, plan_.inputs.size(), failures_, left_out - failures_));
  }
  const WordErrors& counts = word_errors_;
  if (counts.words == 0) return LogWarning("there is no word error rate: no words to compare with");
  absl::FPrintF(stderr,
                "WER %.2f%% (%d errors in %d words: %d substituted, %d deleted, %d inserted)\n",
                counts.percent(), counts.errors(), counts.words, counts.substitutions,
                counts.deletions, counts.insertions);
}

absl::Status Reporter::Finish() {
  progress_.Clear();
  if (!plan_.references.empty()) PrintErrorRate();
  if (failures_ == 0 || plan_.inputs.size() == 1) return last_failure_;
  return absl::UnknownError(absl::StrCat(failures_, " of ", plan_.inputs.size(), " files failed"));
}

}  // namespace parley::cli

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/common/progress.h"
#include "cli/common/timings.h"
#include "cli/common/word_errors.h"
#include "cli/transcribe/output_formats.h"
#include "parley/transcribe.h"

namespace parley::cli {

// The recordings of a run. The other lists are empty, or have an entry for each input.
struct TranscriptionPlan {
  std::vector<Input> inputs;
  // Where the results go, instead of to standard output.
  std::vector<std::filesystem::path> output_files;
  std::vector<std::optional<std::string>> references;
};

// Reports the results to the user: output, messages, progress and the word error rate.
class Reporter final : public FileListener {
 public:
  Reporter(const TranscriptionPlan& plan, const FormatOptions& format, bool show_progress,
           Timings& timings);

  absl::Status OnTranscript(size_t file, int channel, const Transcript& transcript) override;
  absl::Status OnProgress(double seconds, double fraction) override;
  absl::Status OnEnd(size_t file, const FileResult& result) override;

  // Prints the word error rate, and returns an error if a recording failed.
  absl::Status Finish();

 private:
  struct Pending {
    std::unique_ptr<Document> document;
    std::optional<WordAligner> aligner;
    bool ended = false;
  };

  Pending& PendingOf(size_t file);
  absl::Status ShowLive(Document& document, int channel, const Transcript& transcript);
  absl::Status PrintInOrder();
  void PrintErrorRate() const;

  const TranscriptionPlan& plan_;
  const FormatOptions format_;
  Timings& timings_;
  Progress progress_;
  SpoolFile spools_;
  std::map<size_t, Pending> pending_;
  size_t printed_ = 0;
  std::map<int, std::string> partials_;  // by channel
  size_t failures_ = 0;
  absl::Status last_failure_;
  WordErrors word_errors_;
  size_t scored_ = 0;
};

}  // namespace parley::cli

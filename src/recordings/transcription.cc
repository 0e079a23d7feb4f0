#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/spacing.h"
#include "base/status_macros.h"
#include "parley/transcribe.h"

namespace parley {
namespace {

using OnResult = std::function<absl::Status(absl::StatusOr<Transcription>)>;
using OnRead = std::function<absl::Status(double, double)>;

class Collector final : public FileListener {
 public:
  Collector(const OnResult& on_result, const OnRead& on_progress)
      : on_result_(on_result), on_progress_(on_progress) {}

  absl::Status OnTranscript(size_t file, int channel, const Transcript& transcript) override {
    if (transcript.final) files_[file].transcription.Add({transcript, channel});
    return absl::OkStatus();
  }

  absl::Status OnProgress(double seconds, double fraction) override {
    return on_progress_ ? on_progress_(seconds, fraction) : absl::OkStatus();
  }

  absl::Status OnEnd(size_t file, const FileResult& result) override {
    File& ended = files_[file];
    ended.status = result.status;
    ended.transcription.duration = result.duration;
    ended.transcription.warnings = result.warnings;
    while (files_[next_].status) {
      File due = std::move(files_.extract(next_++).mapped());
      PARLEY_RETURN_IF_ERROR(due.status->ok() ? on_result_(std::move(due.transcription))
                                              : on_result_(*due.status));
    }
    return absl::OkStatus();
  }

 private:
  struct File {
    Transcription transcription;
    std::optional<absl::Status> status;  // once it has ended
  };

  const OnResult& on_result_;
  const OnRead& on_progress_;
  std::map<size_t, File> files_;
  size_t next_ = 0;
};

}  // namespace

void Transcription::Add(Segment segment) {
  if (segment.text.empty()) return;
  absl::StrAppend(&text, text.empty() ? "" : SpaceBefore(segment), segment.text);
  if (language.empty()) language = segment.language;
  segments.push_back(std::move(segment));
}

absl::Status TranscribeMany(Recognizer& recognizer, std::vector<Recording> recordings,
                            const TranscribeOptions& options, const OnResult& on_result,
                            const OnRead& on_progress) {
  Collector collector(on_result, on_progress);
  return TranscribeFiles(recognizer, std::move(recordings), options, collector);
}

absl::StatusOr<Transcription> Transcribe(Recognizer& recognizer, Recording recording,
                                         const TranscribeOptions& options) {
  std::vector<Recording> one;
  one.push_back(std::move(recording));
  absl::StatusOr<Transcription> result;
  PARLEY_RETURN_IF_ERROR(
      TranscribeMany(recognizer, std::move(one), options, [&](absl::StatusOr<Transcription> given) {
        result = std::move(given);
        return absl::OkStatus();
      }));
  return result;
}

}  // namespace parley

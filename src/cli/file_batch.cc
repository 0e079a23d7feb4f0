#include "cli/file_batch.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/timings.h"
#include "media/audio_reader.h"

namespace parley::cli {
namespace {

constexpr int kChunkSeconds = 4;
// One being computed and one ready, so that a stream never waits for its file.
constexpr int kChunksInFlight = 2;

struct Reply {
  size_t file_index = 0;
  SpeechStream::Results results;
};

// Carries replies from the workers to the calling thread.
class Mailbox {
 public:
  void Put(Reply reply) {
    const std::scoped_lock lock(mutex_);
    replies_.push_back(std::move(reply));
    filled_.notify_one();
  }

  std::vector<Reply> WaitAndTakeAll() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !replies_.empty(); });
    return std::exchange(replies_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::vector<Reply> replies_;  // guarded by mutex_
};

struct OpenFile {
  media::AudioReader reader;
  std::unique_ptr<SpeechStream> stream;
  int chunks_in_flight = 0;
};

std::string DisplayName(const std::string& file) { return file == "-" ? "standard input" : file; }

absl::Status Named(const std::string& file, const absl::Status& status) {
  return {status.code(), absl::StrCat(DisplayName(file), ": ", status.message())};
}

class FileBatch {
 public:
  FileBatch(Recognizer& recognizer, std::span<const std::string> files,
            const FileBatchOptions& options)
      : recognizer_(recognizer), files_(files), options_(options) {}

  absl::Status Run(absl::FunctionRef<absl::Status(const FileResult&)> report) {
    while (reported_ < files_.size()) {
      while (MayStartAnother()) Start(reported_ + results_.size());
      if (!open_.empty()) {
        for (Reply& reply : mailbox_->WaitAndTakeAll()) Receive(std::move(reply));
      }
      for (; !results_.empty() && !open_.contains(reported_); ++reported_) {
        PARLEY_RETURN_IF_ERROR(report(results_.front()));
        results_.pop_front();
      }
    }
    return absl::OkStatus();
  }

 private:
  bool MayStartAnother() const {
    return reported_ + results_.size() < files_.size() &&
           std::ssize(open_) < options_.max_open_files &&
           std::ssize(results_) < options_.max_files_ahead;
  }

  FileResult& ResultOf(size_t index) { return results_[index - reported_]; }

  void Start(size_t index) {
    results_.push_back({.file = files_[index]});
    absl::StatusOr<OpenFile> file = Open(files_[index]);
    if (!file.ok()) return Close(index, file.status());
    Feed(index, open_.emplace(index, *std::move(file)).first->second);
  }

  absl::StatusOr<OpenFile> Open(const std::string& file) {
    PARLEY_ASSIGN_OR_RETURN(
        media::AudioReader reader,
        file == "-" ? media::AudioReader::OpenDescriptor(STDIN_FILENO, DisplayName(file))
                    : media::AudioReader::OpenFile(file));
    StreamOptions options = options_.stream;
    options.sample_rate = reader.sample_rate();
    options.work_class = WorkClass::kFiles;
    options.segments = !options_.lattice;
    auto stream = recognizer_.OpenStream(options);
    if (!stream.ok()) return Named(file, stream.status());
    return OpenFile{.reader = std::move(reader), .stream = *std::move(stream)};
  }

  // Afterwards the file is closed, or a reply for it is due.
  void Feed(size_t index, OpenFile& file) {
    for (; !file.reader.ended() && file.chunks_in_flight < kChunksInFlight;
         ++file.chunks_in_flight) {
      const auto before = ThreadCpuTime();
      auto samples = file.reader.ReadMixed(kChunkSeconds * file.reader.sample_rate());
      ResultOf(index).decoding += ThreadCpuTime() - before;
      if (!samples.ok()) return Close(index, samples.status());
      file.stream->PushAsync({.samples = *std::move(samples),
                              .last = file.reader.ended(),
                              .lattice = options_.lattice},
                             [mailbox = mailbox_, index](SpeechStream::Results results) {
                               mailbox->Put({index, std::move(results)});
                             });
    }
    if (file.chunks_in_flight > 0) return;
    FileResult& result = ResultOf(index);
    result.duration = file.reader.seconds_read();
    std::ranges::copy(file.reader.warnings(), std::back_inserter(result.warnings));
    Close(index, absl::OkStatus());
  }

  void Receive(Reply reply) {
    const size_t index = reply.file_index;
    const auto found = open_.find(index);
    if (found == open_.end()) return;  // it failed while this chunk was under way
    FileResult& result = ResultOf(index);
    if (!reply.results.ok()) return Close(index, Named(result.file, reply.results.status()));
    for (Transcript& segment : *reply.results) {
      for (const std::string& text : std::exchange(segment.warnings, {})) {
        std::string warning = absl::StrCat(DisplayName(result.file), ": ", text);
        if (std::ranges::count(result.warnings, warning) > 0) continue;
        result.warnings.push_back(std::move(warning));
      }
      if (options_.lattice || !segment.text.empty()) result.segments.push_back(std::move(segment));
    }
    --found->second.chunks_in_flight;
    Feed(index, found->second);
  }

  void Close(size_t index, absl::Status status) {
    ResultOf(index).status = std::move(status);
    open_.erase(index);
  }

  Recognizer& recognizer_;
  const std::span<const std::string> files_;
  const FileBatchOptions options_;
  // Shared, because the callbacks of cancelled chunks may outlive the batch.
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  size_t reported_ = 0;
  std::deque<FileResult> results_;   // of the started files, from index reported_ on
  std::map<size_t, OpenFile> open_;  // by index
};

}  // namespace

absl::Status TranscribeFiles(Recognizer& recognizer, std::span<const std::string> files,
                             const FileBatchOptions& options,
                             absl::FunctionRef<absl::Status(const FileResult&)> report) {
  return FileBatch(recognizer, files, options).Run(report);
}

}  // namespace parley::cli

// Transcribes many files at once, so that the engine can batch their chunks.
#pragma once

#include <atomic>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/common/audio_feed.h"
#include "cli/common/inputs.h"
#include "parley/recognizer.h"

namespace parley::cli {

struct FileResult {
  // An error names the file.
  absl::Status status;
  double duration = 0;
  std::chrono::nanoseconds decode_cpu_time{0};
  // Each warning names the file.
  std::vector<std::string> warnings;
};

// Receives the results, on the thread of TranscribeFiles. Calls for different files interleave. An
// error ends the whole batch.
class FileListener {
 public:
  virtual ~FileListener() = default;

  // An utterance that has words; or with FileBatchOptions::lattice, a whole channel. They come in
  // the order of their first words; if live, as they close, with partial results between them.
  // `channel` counts from 1, and is 0 for mixed channels.
  virtual absl::Status OnTranscript(size_t file, int channel, const Transcript& transcript) = 0;
  // `seconds` more of the file have been read.
  virtual void OnProgress(size_t file, double seconds, double fraction_read) = 0;
  // The last call for each file.
  virtual absl::Status OnEnd(size_t file, const FileResult& result) = 0;
};

struct FileBatchOptions {
  int max_open_files = 16;
  // How many files may be started, counted from the oldest one that has not ended.
  size_t max_files_ahead = 4096;
  bool lattice = false;
  bool live = false;
  FeedOptions feed;
  // The batch sets the rate, the work class and `segments`.
  StreamOptions stream;
  // Once true, each open file ends after its next chunk.
  const std::atomic<bool>* stop = nullptr;
};

// A file that fails does not stop the others. `executor` decodes the files.
absl::Status TranscribeFiles(Recognizer& recognizer, Executor& executor,
                             std::span<const Input> inputs, const FileBatchOptions& options,
                             FileListener& listener);

}  // namespace parley::cli

// Transcribes many files at once, so that the engine can batch their chunks.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "parley/recognizer.h"

namespace parley::cli {

struct FileResult {
  std::string file;
  // An error names the file. The fields below then mean nothing.
  absl::Status status;
  double duration = 0;
  std::chrono::nanoseconds decoding{0};
  // The utterances that have words; or with FileBatchOptions::lattice, the whole file as one.
  std::vector<Transcript> segments;
  // Each names the file.
  std::vector<std::string> warnings;
};

struct FileBatchOptions {
  int max_open_files = 16;
  // How many files may be started, counted from the oldest one that has not been reported.
  int max_files_ahead = 4096;
  bool lattice = false;
  StreamOptions stream;
};

// Calls `report` for each file ("-" is standard input), in their order and on the calling thread.
// A file that fails does not stop the others; an error from `report` does, and is returned.
absl::Status TranscribeFiles(Recognizer& recognizer, std::span<const std::string> files,
                             const FileBatchOptions& options,
                             absl::FunctionRef<absl::Status(const FileResult&)> report);

}  // namespace parley::cli

#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace parley::serving {

// Where traces go: FILE or, with a log_frequency, FILE.0, FILE.1 and so on. Each is a whole JSON
// list after every trace. With no file they go to the log. Thread-safe.
class TraceFiles {
 public:
  static constexpr int kFormatVersion = 1;

  TraceFiles(std::filesystem::path path, uint64_t max_bytes)
      : path_(std::move(path)), max_bytes_(max_bytes) {}

  // `objects` are JSON objects with commas between them. A log_frequency of 0 means FILE itself.
  void Append(std::string_view objects, int64_t log_frequency);

 private:
  struct List {
    std::ofstream file;
    int64_t traces = 0;
  };

  absl::Status Write(std::string_view objects, int64_t log_frequency);  // needs mutex_

  const std::filesystem::path path_;
  const uint64_t max_bytes_;

  std::mutex mutex_;  // guards what follows
  List whole_;
  List numbered_;
  int64_t next_number_ = 0;
  uint64_t bytes_ = 0;
  bool stopped_ = false;
};

}  // namespace parley::serving

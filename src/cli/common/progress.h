// The progress bar and partial results on standard error. Not thread-safe.
#pragma once

#include <chrono>
#include <string>

namespace parley::cli {

// On a terminal, one line that is rewritten in place; elsewhere, plain lines.
class Progress {
 public:
  // With no files, there is no bar.
  explicit Progress(size_t files);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  void Advance(double seconds, double share);
  void EndFile() { ++ended_; }

  void ShowPartial(const std::string& words);

  // Frees the line for other output, until the next update.
  void Clear();

 private:
  using Clock = std::chrono::steady_clock;

  void Draw(std::string line);

  const bool terminal_;
  const size_t files_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point updated_ = start_;
  size_t ended_ = 0;
  bool drawn_ = false;
};

}  // namespace parley::cli

#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

#include "parley/recognizer.h"

namespace parley::cli {

// Where the time of a run goes, summed over its threads. The Add methods are thread-safe.
class Timings {
 public:
  // All CPU time until now counts as loading.
  void MarkLoaded();
  void AddBatch(const BatchReport& batch);
  void AddFile(double audio_seconds, std::chrono::nanoseconds decoding);

  // One line of JSON, with times in seconds.
  std::string Json() const;

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double load_ = 0;
  std::atomic<double> audio_ = 0;
  std::atomic<double> decode_ = 0;
  std::atomic<double> features_ = 0;
  std::atomic<double> ivectors_ = 0;
  std::atomic<double> network_ = 0;
  std::atomic<double> search_ = 0;
  std::atomic<int64_t> batches_ = 0;
  std::atomic<int64_t> streams_ = 0;
};

}  // namespace parley::cli

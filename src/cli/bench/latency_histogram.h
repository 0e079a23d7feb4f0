#pragma once

#include <chrono>
#include <cstdint>
#include <map>

namespace parley::cli {

// A histogram of durations, whose size does not grow with their number. It rounds each up to three
// significant digits of microseconds, so a percentile is never too low and at most 1% too high.
class LatencyHistogram {
 public:
  void Add(std::chrono::nanoseconds latency);

  int64_t count() const { return count_; }

  // The nearest-rank percentile, or 0 for an empty histogram.
  double PercentileMs(int percent) const;

 private:
  std::map<int64_t, int64_t> counts_by_microseconds_;
  int64_t count_ = 0;
};

}  // namespace parley::cli

#include "cli/bench/latency_histogram.h"

#include <algorithm>

namespace parley::cli {

void LatencyHistogram::Add(std::chrono::nanoseconds latency) {
  const int64_t microseconds =
      std::max<int64_t>(std::chrono::ceil<std::chrono::microseconds>(latency).count(), 0);
  int64_t step = 1;
  while (microseconds > 1000 * step) step *= 10;
  ++counts_by_microseconds_[(microseconds + step - 1) / step * step];
  ++count_;
}

double LatencyHistogram::PercentileMs(int percent) const {
  int64_t seen = 0;
  for (const auto& [microseconds, count] : counts_by_microseconds_) {
    seen += count;
    if (seen * 100 >= count_ * percent) return static_cast<double>(microseconds) / 1000;
  }
  return 0;
}

}  // namespace parley::cli

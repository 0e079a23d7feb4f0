// A model's gauges, counters and histograms for /metrics, beyond Triton's statistics.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace parley::serving {

inline constexpr auto kLatencySeconds = std::to_array(
    {0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1., 2., 5., 10., 30.});
// The same buckets as Triton's.
inline constexpr auto kFirstResponseMs = std::to_array({100., 500., 2000., 5000.});

struct Histogram {
  // `upper_bounds` ascend, and must outlive the histogram.
  explicit Histogram(std::span<const double> upper_bounds)
      : bounds(upper_bounds), counts(bounds.size() + 1) {}

  void Add(double value, uint64_t times = 1) {
    counts[std::ranges::lower_bound(bounds, value) - bounds.begin()] += times;
    sum += value * static_cast<double>(times);
  }

  std::span<const double> bounds;
  std::vector<uint64_t> counts;  // the last bucket holds the values above all bounds
  double sum = 0;
};

struct SpeechReadings {
  int live_streams = 0;
  double audio_seconds = 0;
  uint64_t narrowed_frames = 0;
  Histogram lag{kLatencySeconds};
  Histogram final_latency{kLatencySeconds};
};

struct LanguageReadings {
  uint64_t cache_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t bytes_per_token = 0;
  uint64_t prompt_tokens = 0;
  uint64_t prefix_hit_tokens = 0;
  uint64_t generated_tokens = 0;
  Histogram first_token{kLatencySeconds};
};

struct Readings {
  double load_seconds = 0;
  Histogram first_response_ms{kFirstResponseMs};  // of a decoupled model
  std::optional<SpeechReadings> speech;
  std::optional<LanguageReadings> language;
};

}  // namespace parley::serving

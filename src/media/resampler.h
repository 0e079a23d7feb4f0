#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

struct soxr;

namespace parley::media {

inline constexpr int kMinSampleRate = 1000;
inline constexpr int kMaxSampleRate = 768000;

// Converts a mono stream to another rate, piece by piece and with no shift in time. The output does
// not depend on how the input is cut. Not thread-safe.
class Resampler {
 public:
  // With equal rates, the samples are copied.
  static absl::StatusOr<Resampler> Create(int from_rate, int to_rate);

  // Appends to `output`. A few milliseconds stay buffered until Flush.
  void Process(std::span<const float> input, std::vector<float>& output);

  // Appends what is buffered. More input may follow, and keeps its place in time.
  void Flush(std::vector<float>& output);

 private:
  struct Deleter {
    void operator()(soxr* state) const;
  };

  Resampler(int from_rate, int to_rate) : from_rate_(from_rate), to_rate_(to_rate) {}
  void Convert(const float* input, size_t count, std::vector<float>& output);

  int from_rate_;
  int to_rate_;
  int64_t consumed_ = 0;
  int64_t produced_ = 0;
  std::unique_ptr<soxr, Deleter> state_;
};

}  // namespace parley::media

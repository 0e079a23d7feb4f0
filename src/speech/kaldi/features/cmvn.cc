#include "speech/kaldi/features/cmvn.h"

#include <algorithm>
#include <cmath>

namespace parley::speech {

Cmvn::Cmvn(const CmvnOptions& options)
    : options_(options),
      window_(options.window * options.global_means.size()),
      sums_(options.global_means.size()),
      squares_(sums_.size()) {}

void Cmvn::Normalize(std::span<float> frame) {
  if (!options_.means) return;
  float* const oldest = &window_[frames_++ % options_.window * frame.size()];
  const auto own = static_cast<double>(std::min<int64_t>(frames_, options_.window));
  const double borrowed = std::min<double>(options_.window - own, options_.global_frames);
  const double share = 1 / (own + borrowed);
  for (size_t i = 0; i < frame.size(); ++i) {
    const double x = frame[i];
    const double leaving = oldest[i];
    oldest[i] = frame[i];
    sums_[i] += x - leaving;
    const double mean = (sums_[i] + borrowed * options_.global_means[i]) * share;
    frame[i] = static_cast<float>(x - mean);
    if (!options_.variances) continue;
    squares_[i] += x * x - leaving * leaving;
    const double variance =
        (squares_[i] + borrowed * options_.global_squares[i]) * share - mean * mean;
    frame[i] /= static_cast<float>(std::sqrt(std::max(variance, 1e-20)));
  }
  for (const int dim : options_.skipped_dims) frame[dim] = oldest[dim];
}

}  // namespace parley::speech

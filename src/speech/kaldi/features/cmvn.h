#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace parley::speech {

// The options of Kaldi's OnlineCmvn.
struct CmvnOptions {
  int window = 600;
  int global_frames = 200;
  bool means = true;
  bool variances = false;
  std::vector<int> skipped_dims;
  // The mean of each feature, and of its square, over the training data.
  std::vector<double> global_means;
  std::vector<double> global_squares;
};

// Normalizes frames by those before them, and by global statistics while these are few.
class Cmvn {
 public:
  // Borrows the options.
  explicit Cmvn(const CmvnOptions& options);

  void Normalize(std::span<float> frame);

 private:
  const CmvnOptions& options_;
  std::vector<float> window_;  // a ring of raw frames
  std::vector<double> sums_;
  std::vector<double> squares_;
  int64_t frames_ = 0;
};

}  // namespace parley::speech

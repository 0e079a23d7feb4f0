// The interface between features and scores: a network that advances many streams by one step.
#pragma once

#include <memory>
#include <span>

namespace parley::nn {
struct Matrix;
}

namespace parley::speech {

struct NetworkShape {
  int feature_dim = 0;
  int ivector_dim = 0;  // 0 without i-vectors
  int output_dim = 0;
  // A step takes `step_frames` feature frames and gives a row of scores for every `subsampling`.
  int step_frames = 0;
  int subsampling = 1;
  // A stream's first step takes frames [first_begin, first_end). Negative frames repeat frame 0.
  int first_begin = 0;
  int first_end = 0;

  int step_outputs() const { return step_frames / subsampling; }
};

// One stream's left context.
class NetworkState {
 public:
  virtual ~NetworkState() = default;
};

struct NetworkStep {
  NetworkState* state = nullptr;
  std::span<const float> features;
  std::span<const float> ivector;
  std::span<float> scores;  // receives step_outputs() rows of scaled log-likelihoods
  // If given, a planned network leaves them on its device instead, and says here where. They last
  // until its runner's next batch.
  nn::Matrix* device_scores = nullptr;
};

// The scratch memory of one worker.
class NetworkRunner {
 public:
  virtual ~NetworkRunner() = default;
  virtual void Run(std::span<const NetworkStep> steps) = 0;
};

// Immutable. It must outlive its states and runners.
class AcousticNetwork {
 public:
  virtual ~AcousticNetwork() = default;
  virtual const NetworkShape& shape() const = 0;
  virtual std::unique_ptr<NetworkState> NewState() const = 0;
  virtual std::unique_ptr<NetworkRunner> NewRunner() const = 0;
};

}  // namespace parley::speech

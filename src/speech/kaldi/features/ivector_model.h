#pragma once

#include <memory>
#include <vector>

#include "nn/device.h"
#include "speech/kaldi/features/cmvn.h"

namespace parley::speech {

// These mean what they mean to Kaldi, and have the same defaults.
struct IvectorOptions {
  bool normalized_statistics = false;
  int gaussians_per_frame = 5;
  float min_posterior = 0.025F;
  float posterior_scale = 0.1F;
  float max_count = 0;
  float remembered_frames = 1000;
  int solver_iterations = 15;
};

// Kaldi's online i-vector extractor, in the form that a step uses. Immutable once built.
struct IvectorModel {
  int input_dim = 0;  // the first columns of a frame of features
  int lda_dim = 0;
  int gaussians = 0;
  int dim = 0;

  CmvnOptions cmvn;
  int left_context = 0;
  int right_context = 0;
  const nn::Device* device = nullptr;
  std::unique_ptr<nn::Weights> lda;  // of the spliced frames
  std::unique_ptr<nn::Buffer> lda_bias;
  std::unique_ptr<nn::Weights> ubm;  // of a frame and its squares, to log-likelihoods
  std::unique_ptr<nn::Buffer> ubm_bias;

  std::vector<float> linear_terms;     // [gaussian][lda_dim][dim]
  std::vector<float> quadratic_terms;  // [gaussian][lower triangle of dim by dim]
  double prior_offset = 0;

  IvectorOptions options;

  size_t triangle_size() const { return static_cast<size_t>(dim) * (dim + 1) / 2; }
};

}  // namespace parley::speech

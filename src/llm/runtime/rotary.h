#pragma once

#include <span>
#include <vector>

#include "transformer/model_config.h"

namespace parley::llm {

using transformer::ModelConfig;

// Rotary position embeddings.
struct Rotary {
  // `parameters` is rope_scaling or rope_parameters; its rope_theta, if any, overrides `theta`.
  static Rotary Read(const ModelConfig& parameters, double theta, int head_size,
                     int context_length);

  // The cosines and then the sines, as nn::PagedAttentionOp takes them.
  void At(int position, std::span<float> out) const;

  std::vector<float> frequencies;
  float magnitude = 1;
  int context_length = 0;  // to which YaRN stretches the model; otherwise 0
};

}  // namespace parley::llm

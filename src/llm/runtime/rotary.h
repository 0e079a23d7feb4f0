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

  // LongRoPE, which turns `size` dimensions of a model that was trained on `trained` tokens.
  static Rotary ReadLong(const ModelConfig& parameters, double theta, int size, int trained,
                         int context_length);

  bool IsLong(int length) const { return short_context > 0 && length > short_context; }
  // The cosines and then the sines, as nn::PagedAttentionOp takes them, at a position of a sequence
  // of that length. Pairs that have no frequency are left as they are.
  void At(int position, int length, std::span<float> out) const;

  std::vector<float> frequencies;
  float magnitude = 1;
  int context_length = 0;  // to which YaRN stretches the model; otherwise 0
  // With LongRoPE, a sequence that is longer than this has other frequencies at all its positions.
  int short_context = 0;
  std::vector<float> long_frequencies;
};

}  // namespace parley::llm

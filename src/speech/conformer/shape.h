// What config.json says of a FastConformer: Parakeet, or Nemotron, its streaming form.
#pragma once

#include <vector>

#include "transformer/model_config.h"

namespace parley::speech::conformer {

struct EncoderShape {
  int head_size() const { return width / heads; }
  int subsampling() const { return 1 << halvings; }
  bool causal() const { return left_context > 0; }

  int bins = 0;
  int halvings = 0;  // of time and frequency, by the subsampling convolutions
  int channels = 0;  // of those
  int layers = 0;
  int width = 0;
  int heads = 0;
  int inner_size = 0;
  int taps = 0;  // of each layer's convolution
  bool scales_input = false;
  // A causal encoder attends to at most this many frames before a chunk. 0 for any other.
  int left_context = 0;
};

struct HeadShape {
  bool is_transducer() const { return layers > 0; }

  int vocabulary_size = 0;  // with the blank
  int blank = 0;
  int layers = 0;  // of the prediction network; CTC has none
  int width = 0;
  int max_symbols = 1;         // at one frame
  std::vector<int> durations;  // only TDT has them
  // A multilingual Nemotron is told the language by a prompt, one of this many.
  int prompts = 0;
  int prompt_inner_size = 0;
  int default_prompt = 0;
};

// Errors are left in the config's status.
EncoderShape ReadEncoderShape(const transformer::ModelConfig& config);
// Refuses a processor whose features are not those that Parley computes.
void CheckFeatures(const transformer::ModelConfig& processor, const EncoderShape& shape);
HeadShape ReadHeadShape(const transformer::ModelConfig& config);

}  // namespace parley::speech::conformer

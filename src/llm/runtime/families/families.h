// Each family turns its config.json into an Architecture. They are listed in architecture.cc.
#pragma once

#include <functional>
#include <string>

#include "llm/runtime/architecture.h"
#include "transformer/model_config.h"

namespace parley::llm {

Architecture Llama(const ModelConfig& config);
Architecture Qwen2(const ModelConfig& config);
Architecture Qwen3(const ModelConfig& config);
Architecture Gemma3(const ModelConfig& whole);
Architecture Mistral(const ModelConfig& config);
Architecture Phi3(const ModelConfig& config);
Architecture SmolLm3(const ModelConfig& config);
// The text parts of models whose encoders are in llm/media.
Architecture SmolVlmDecoder(const ModelConfig& whole);
Architecture Qwen2AudioDecoder(const ModelConfig& whole);

// The values of keys that a config leaves out. A head size of 0 means hidden_size / heads.
struct Defaults {
  int vocabulary_size = ModelConfig::kRequired;
  int context_length = 2048;
  int hidden_size = ModelConfig::kRequired;
  int inner_size = ModelConfig::kRequired;
  int layers = ModelConfig::kRequired;
  int heads = ModelConfig::kRequired;
  int kv_heads = 0;
  int head_size = 0;
  bool tied = false;
  double norm_epsilon = 1e-6;
  double rope_theta = 10'000;
};

// Llama without its RoPE, and with it.
Architecture LlamaLayers(const ModelConfig& config, const Defaults& defaults);
Architecture LlamaWith(const ModelConfig& config, const Defaults& defaults);
// The text_config of a multimodal model, which must have this model_type.
ModelConfig TextConfig(const ModelConfig& whole, const std::string& type);

// Reads the keys that all families share, except those of RoPE.
Architecture ReadCommon(const ModelConfig& config, const Defaults& defaults);

// Whether each layer has a sliding window: as layer_types says, or else as `slides` does.
std::vector<bool> SlidingLayers(const ModelConfig& config, const Architecture& model,
                                const std::function<bool(int layer)>& slides);

// The RoPE parameters of a family in which all layers share one, by their newer or older name.
ModelConfig RopeParameters(const ModelConfig& config);

}  // namespace parley::llm

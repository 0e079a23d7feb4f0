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
// The text parts of models whose encoders are in llm/media.
Architecture SmolVlmDecoder(const ModelConfig& whole);
Architecture Qwen2AudioDecoder(const ModelConfig& whole);

// What a config means where it is silent. A head size of 0 divides the hidden size.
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
};

Architecture LlamaWith(const ModelConfig& config, const Defaults& defaults);
// The config of a whole model's text part, which must be of this type.
ModelConfig TextConfig(const ModelConfig& whole, const std::string& type);

// The keys that all families share. It leaves the rotaries to them.
Architecture ReadCommon(const ModelConfig& config, const Defaults& defaults);

// Whether each layer slides: as layer_types says, or else as `slides` does.
std::vector<bool> SlidingLayers(const ModelConfig& config, const Architecture& model,
                                const std::function<bool(int layer)>& slides);

// The one rotary of all layers.
Rotary ReadRotary(const ModelConfig& config, const Architecture& model);

}  // namespace parley::llm

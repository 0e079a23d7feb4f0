// Each family turns its config.json into an Architecture. They are listed in architecture.cc.
#pragma once

#include <functional>

#include "llm/runtime/architecture.h"
#include "transformer/model_config.h"

namespace parley::llm {

Architecture Llama(const ModelConfig& config);
Architecture Qwen2(const ModelConfig& config);
Architecture Qwen3(const ModelConfig& config);
Architecture Gemma3(const ModelConfig& config);

// What a config means where it is silent. A head size of 0 divides the hidden size.
struct Defaults {
  int vocabulary_size = ModelConfig::kRequired;
  int context_length = 2048;
  int heads = ModelConfig::kRequired;
  int kv_heads = 0;
  int head_size = 0;
  bool tied = false;
};

// The keys that all families share. It leaves the rotaries to them.
Architecture ReadCommon(const ModelConfig& config, const Defaults& defaults);

// Whether each layer slides: as layer_types says, or else as `slides` does.
std::vector<bool> SlidingLayers(const ModelConfig& config, const Architecture& model,
                                const std::function<bool(int layer)>& slides);

// The one rotary of all layers.
Rotary ReadRotary(const ModelConfig& config, const Architecture& model);

}  // namespace parley::llm

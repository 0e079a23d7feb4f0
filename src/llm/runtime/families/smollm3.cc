#include "llm/runtime/families/families.h"

namespace parley::llm {

// Llama, in which some layers have no position embeddings (NoPE). Those may have a window.
Architecture SmolLm3(const ModelConfig& config) {
  Architecture model = LlamaWith(
      config, {.context_length = 32'768, .kv_heads = 4, .tied = true, .rope_theta = 2'000'000});
  // Despite its name, the list has a 1 for each layer that has RoPE.
  const std::vector<int> listed = config.Integers("no_rope_layers", 1);
  if (!listed.empty() && listed.size() < model.layers.size()) {
    config.Refuse("no_rope_layers", "must have a 0 or a 1 for each layer");
  }
  const int period = config.Count("no_rope_layer_interval", 4);
  const auto lacks_rope = [&](int layer) {
    return layer < std::ssize(listed) ? listed[layer] == 0 : (layer + 1) % period == 0;
  };
  const bool slides = config.Flag("use_sliding_window", false);
  const auto sliding = SlidingLayers(config, model, [&](int i) { return slides && lacks_rope(i); });
  for (int i = 0; i < std::ssize(sliding); ++i) {
    if (lacks_rope(i)) model.layers[i].rotary = Architecture::Layer::kNoRotary;
    if (sliding[i]) model.layers[i].window = config.Count("sliding_window", 0);
  }
  return model;
}

}  // namespace parley::llm

#include "llm/runtime/families/families.h"

namespace parley::llm {

// Llama, with a window on the later layers if the config asks. Its biases come with the weights.
Architecture Qwen2(const ModelConfig& config) {
  Architecture model = Llama(config);
  if (!config.Flag("use_sliding_window", false) || !config.Has("sliding_window")) return model;
  const int first = config.Has("max_window_layers") ? config.Count("max_window_layers", 0) : 28;
  const auto sliding = SlidingLayers(config, model, [&](int layer) { return layer >= first; });
  for (size_t i = 0; i < sliding.size(); ++i) {
    if (sliding[i]) model.layers[i].window = config.Count("sliding_window");
  }
  return model;
}

}  // namespace parley::llm

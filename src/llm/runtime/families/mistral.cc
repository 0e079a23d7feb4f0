#include <algorithm>

#include "llm/runtime/families/families.h"

namespace parley::llm {

// Llama, with a window on every layer or, in Ministral, on those that layer_types names.
Architecture Mistral(const ModelConfig& config) {
  Architecture model = LlamaWith(config, {.context_length = 131'072, .kv_heads = 8});
  // A null turns the window off, but a missing key means the default.
  const bool named = std::ranges::count(config.Keys(), "sliding_window") > 0;
  const int window = config.Count("sliding_window", named ? 0 : 4096);
  const auto sliding = SlidingLayers(config, model, [](int) { return true; });
  for (size_t i = 0; i < sliding.size(); ++i) {
    if (sliding[i]) model.layers[i].window = window;
  }
  return model;
}

}  // namespace parley::llm

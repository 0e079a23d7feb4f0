#include "llm/runtime/families/families.h"

namespace parley::llm {
namespace {

// Llama, with a window on the later layers if the config asks. Its biases come with the weights.
Architecture Qwen2With(const ModelConfig& config, const Defaults& defaults) {
  Architecture model = LlamaWith(config, defaults);
  if (!config.Flag("use_sliding_window", false) || !config.Has("sliding_window")) return model;
  const int first = config.Has("max_window_layers") ? config.Count("max_window_layers", 0) : 28;
  const auto sliding = SlidingLayers(config, model, [&](int layer) { return layer >= first; });
  for (size_t i = 0; i < sliding.size(); ++i) {
    if (sliding[i]) model.layers[i].window = config.Count("sliding_window");
  }
  return model;
}

}  // namespace

Architecture Qwen2(const ModelConfig& config) { return Qwen2With(config, {}); }

// A nested config may leave out what equals the defaults of transformers.
Architecture Qwen2AudioDecoder(const ModelConfig& whole) {
  return Qwen2With(TextConfig(whole, "qwen2"), {.vocabulary_size = 151'936,
                                                .context_length = 32'768,
                                                .hidden_size = 4096,
                                                .inner_size = 22'016,
                                                .layers = 32,
                                                .heads = 32,
                                                .kv_heads = 32});
}

}  // namespace parley::llm

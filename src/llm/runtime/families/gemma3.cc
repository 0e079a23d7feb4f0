#include <cmath>

#include "llm/runtime/families/families.h"

namespace parley::llm {

// Most layers have a sliding window, and a RoPE of their own. Of a model with vision, only the text
// part is read.
Architecture Gemma3(const ModelConfig& whole) {
  const ModelConfig config = whole.Has("text_config") ? whole.Object("text_config") : whole;
  Architecture model = ReadCommon(config, {.vocabulary_size = 262'208,
                                           .context_length = 131'072,
                                           .heads = 8,
                                           .kv_heads = 4,
                                           .head_size = 256,
                                           .tied = true});
  model.embedding_scale = std::sqrt(static_cast<float>(model.hidden_size));
  model.attention_scale = 1 / std::sqrt(config.Number("query_pre_attn_scalar", 256));
  model.norm_offset = 1;
  model.qk_norms = model.post_norms = model.gelu = true;

  const ModelConfig ropes = config.Object("rope_parameters");
  const ModelConfig global =
      config.Has("rope_scaling") ? config.Object("rope_scaling") : ropes.Object("full_attention");
  model.rotaries = {
      Rotary::Read(global, config.Number("rope_theta", 1e6), model.head_size, model.context_length),
      Rotary::Read(ropes.Object("sliding_attention"), config.Number("rope_local_base_freq", 1e4),
                   model.head_size, model.context_length)};
  const int period = config.Count("sliding_window_pattern", 6);
  const auto sliding = SlidingLayers(config, model, [&](int i) { return (i + 1) % period != 0; });
  for (size_t i = 0; i < sliding.size(); ++i) {
    if (sliding[i]) model.layers[i] = {.window = config.Count("sliding_window", 4096), .rotary = 1};
  }

  if (config.Text("hidden_activation", "gelu_pytorch_tanh") != "gelu_pytorch_tanh") {
    config.Refuse("hidden_activation", "must be gelu_pytorch_tanh");
  }
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (config.Has(key)) config.Refuse(key, "must be null");
  }
  if (config.Flag("use_bidirectional_attention", false)) {
    config.Refuse("use_bidirectional_attention", "must be false");
  }
  return model;
}

}  // namespace parley::llm

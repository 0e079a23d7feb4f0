#include <algorithm>

#include "llm/runtime/families/families.h"

namespace parley::llm {

// Llama with fused projections, LongRoPE, and a RoPE that may turn only part of each head. Phi-3.5
// and Phi-4 have this type too.
Architecture Phi3(const ModelConfig& config) {
  Architecture model = LlamaLayers(config, {.context_length = 4096, .norm_epsilon = 1e-5});
  model.fused = true;
  for (Architecture::Layer& layer : model.layers) layer.window = config.Count("sliding_window", 0);

  const ModelConfig rope = RopeParameters(config);
  const ModelConfig& partial = rope.Has("partial_rotary_factor") ? rope : config;
  const double share = partial.Number("partial_rotary_factor", 1);
  const int size = static_cast<int>(model.head_size * std::min(share, 1.0));
  if (share > 1 || size == 0 || size % 2 != 0) {
    partial.Refuse("partial_rotary_factor", "must select an even number of a head's dimensions");
  }
  const double theta = config.Number("rope_theta", 10'000);
  // The first checkpoints called LongRoPE su or yarn.
  const std::string type = rope.Text("rope_type", rope.Text("type", "default"));
  if (type == "longrope" || type == "su" || type == "yarn") {
    const int trained = config.Count("original_max_position_embeddings", 4096);
    model.rotaries = {Rotary::ReadLong(rope, theta, size, trained, model.context_length)};
  } else {
    model.rotaries = {Rotary::Read(rope, theta, size, model.context_length)};
  }
  return model;
}

}  // namespace parley::llm

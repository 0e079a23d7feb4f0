#include "llm/runtime/families/families.h"

namespace parley::llm {

Architecture LlamaLayers(const ModelConfig& config, const Defaults& defaults) {
  Architecture model = ReadCommon(config, defaults);
  if (config.Text("hidden_act", "silu") != "silu") config.Refuse("hidden_act", "must be silu");
  return model;
}

Architecture LlamaWith(const ModelConfig& config, const Defaults& defaults) {
  Architecture model = LlamaLayers(config, defaults);
  model.rotaries = {Rotary::Read(RopeParameters(config),
                                 config.Number("rope_theta", defaults.rope_theta), model.head_size,
                                 model.context_length)};
  return model;
}

Architecture Llama(const ModelConfig& config) { return LlamaWith(config, {}); }

Architecture SmolVlmDecoder(const ModelConfig& whole) {
  Architecture model = Llama(TextConfig(whole, "llama"));
  model.tied = whole.Flag("tie_word_embeddings", false);
  return model;
}

}  // namespace parley::llm

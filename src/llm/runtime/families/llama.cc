#include "llm/runtime/families/families.h"

namespace parley::llm {

Architecture Llama(const ModelConfig& config) {
  Architecture model = ReadCommon(config, {});
  model.rotaries = {ReadRotary(config, model)};
  if (config.Text("hidden_act", "silu") != "silu") config.Refuse("hidden_act", "must be silu");
  return model;
}

}  // namespace parley::llm

#include "llm/runtime/families/families.h"

namespace parley::llm {

// Qwen2, with a norm on each query and key.
Architecture Qwen3(const ModelConfig& config) {
  Architecture model = Qwen2(config);
  model.qk_norms = true;
  return model;
}

}  // namespace parley::llm

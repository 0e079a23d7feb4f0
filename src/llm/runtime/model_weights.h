#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/executor.h"
#include "llm/runtime/architecture.h"
#include "transformer/weight_reader.h"

namespace parley::llm {

// A checkpoint's weights on a device. Immutable. Parts that an architecture lacks are null.
struct ModelWeights {
  using Linear = transformer::Linear;
  using Norm = transformer::Norm;
  struct Layer {
    Norm attention_norm, query_norm, key_norm, post_attention_norm, mlp_norm, post_mlp_norm;
    Linear qkv, out, gate_up, down;
  };

  static absl::StatusOr<std::unique_ptr<ModelWeights>> Load(
      const std::filesystem::path& folder, const Architecture& model,
      const transformer::WeightOptions& options, const nn::Device& device, Executor& executor);

  const nn::Weights& head() const { return *(lm_head.matrix ? lm_head : embeddings).matrix; }

  transformer::WeightStorage storage;
  Linear embeddings;
  std::vector<Layer> layers;
  Norm final_norm;
  Linear lm_head;
  size_t step_bytes = 0;
};

}  // namespace parley::llm

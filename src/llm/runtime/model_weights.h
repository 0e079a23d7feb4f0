#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/executor.h"
#include "llm/runtime/architecture.h"
#include "transformer/weight_reader.h"

namespace parley::llm {

// A checkpoint on a device. Immutable. What an architecture lacks is null.
struct ModelWeights {
  using Linear = transformer::Linear;
  using Norm = transformer::Norm;
  struct Layer {
    Norm attention_norm, query_norm, key_norm, attended_norm, feed_norm, fed_norm;
    Linear query_key_value, attended, gate_and_up, down;
  };

  static absl::StatusOr<std::unique_ptr<ModelWeights>> Load(
      const std::filesystem::path& folder, const Architecture& model,
      const transformer::WeightOptions& options, const nn::Device& device, Executor& executor);

  const nn::Weights& head() const { return *(own_head.matrix ? own_head : embeddings).matrix; }

  transformer::WeightStorage storage;
  Linear embeddings;
  std::vector<Layer> layers;
  Norm final_norm;
  Linear own_head;
  size_t step_bytes = 0;
};

}  // namespace parley::llm

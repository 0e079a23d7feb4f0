#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/derived_file.h"
#include "base/executor.h"
#include "llm/runtime/architecture.h"
#include "nn/device.h"

namespace parley::llm {

// A checkpoint on a device. Immutable. What an architecture lacks is null.
struct ModelWeights {
  struct Linear {
    std::unique_ptr<nn::Weights> matrix;
    std::unique_ptr<nn::Buffer> bias;
  };
  using Norm = std::unique_ptr<nn::Buffer>;
  struct Layer {
    Norm attention_norm, query_norm, key_norm, attended_norm, feed_norm, fed_norm;
    Linear query_key_value, attended, gate_and_up, down;
  };

  struct Options {
    nn::TileFormat format = nn::TileFormat::kInt8;
    std::filesystem::path cache_dir;
  };

  // Quantized weights are mapped from the cache, which the first load fills.
  static absl::StatusOr<std::unique_ptr<ModelWeights>> Load(const std::filesystem::path& folder,
                                                            const Architecture& model,
                                                            const Options& options,
                                                            const nn::Device& device,
                                                            Executor& executor);

  const nn::Weights& head() const { return *(own_head.matrix ? own_head : embeddings).matrix; }

  DerivedFile storage;
  Linear embeddings;
  std::vector<Layer> layers;
  Norm final_norm;
  Linear own_head;
  int64_t parameters = 0;
  size_t step_bytes = 0;
};

}  // namespace parley::llm

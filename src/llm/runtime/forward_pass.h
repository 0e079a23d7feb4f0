#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "llm/runtime/architecture.h"
#include "llm/runtime/model_weights.h"
#include "llm/runtime/page_cache.h"
#include "nn/device.h"
#include "nn/gpu/sampling.h"

namespace parley::llm {

// Rows of many sequences that go through the model together.
struct Batch {
  static constexpr int kMaxRows = 120;
  static constexpr int kMaxOutputs = 48;

  // Embeddings in the place of those of some tokens.
  struct Given {
    int first_row = 0;
    std::span<const float> values;
  };

  std::vector<PageCopy> copies;  // made first
  std::vector<TokenId> tokens;
  std::vector<Given> given;
  std::vector<nn::Segment> segments;
  std::vector<int> outputs;  // the rows that need logits
};

// Runs a batch a layer at a time, so that its worker can make way in between. For one thread at a
// time. What it is given must outlive it.
class ForwardPass {
 public:
  ForwardPass(const Architecture& model, const ModelWeights& weights, const nn::Device& device,
              nn::KvPages& pages, nn::Parallel& threads);

  // The batch must stay as it is until the pass has finished.
  void Begin(const Batch& batch);
  // True once the pass has finished.
  bool Advance();
  // Of batch.outputs[index]. They last until the next call.
  std::span<float> Logits(int index);
  // As DeviceLogits::Sample.
  std::optional<TokenId> Sample(int index, int count, const nn::gpu::SamplingParams& draw);

 private:
  void RunLayer(int index);
  void AddToStream(const nn::Matrix& in, const ModelWeights::Linear& linear,
                   const ModelWeights::Norm& norm);
  void RunHead();
  nn::Matrix RowsOf(const std::unique_ptr<nn::Buffer>& buffer, int width) const;

  const Architecture& model_;
  const ModelWeights& weights_;
  nn::KvPages& pages_;
  const std::unique_ptr<nn::Queue> queue_;
  std::unique_ptr<nn::Buffer> stream_, wide_, attended_, added_, logits_;
  std::vector<std::unique_ptr<nn::Buffer>> rotations_;
  std::vector<float> host_;

  const Batch* batch_ = nullptr;
  int next_layer_ = 0;
};

}  // namespace parley::llm

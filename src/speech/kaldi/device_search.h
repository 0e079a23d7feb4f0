#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "speech/kaldi/import/graph_store.h"
#include "speech/kaldi/import/model_spec.h"
#include "speech/kaldi/search/gpu/batch_search.h"

namespace parley::speech {

// What a model needs to be searched on a GPU. It borrows the store and the device. Immutable.
class DeviceSearch {
 public:
  static constexpr size_t kMaxBatch = 128;
  static constexpr size_t kMaxExpandedBytes = size_t{2} << 30;

  // Null if the graph is too large, and must be searched on the CPU. Throws if the device has no
  // room for it, or for one stream of each worker.
  static std::unique_ptr<DeviceSearch> Make(const GraphStore& store, const ModelSpec& spec,
                                            const nn::gpu::GpuDevice& device, int workers);

  const DeviceGraph& graph() const { return *graph_; }
  // The most streams for which all workers have room at once.
  size_t max_batch() const { return max_batch_; }

 private:
  std::vector<uint32_t> expanded_;  // of a lookahead graph
  std::unique_ptr<DeviceGraph> graph_;
  size_t max_batch_ = 0;
};

}  // namespace parley::speech

// The search of many streams at once, on a GPU. The device keeps nothing of a stream: its frontier
// goes there for each step, and the step's layers come back to its LatticeDecoder.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "nn/gpu/gpu_device.h"
#include "speech/kaldi/search/decoder.h"
#include "speech/kaldi/search/static_graph.h"

namespace parley::speech {

// A static graph, and its copy on a device. It borrows the device and the blocks. Immutable.
class DeviceGraph {
 public:
  // A state's number leaves a bit for kHasEpsilons, and one value for no state.
  static constexpr size_t kMaxWords = INT32_MAX;

  DeviceGraph(std::span<const uint32_t> blocks, const nn::gpu::GpuDevice& device);

  // The graph of the decoders that a BatchSearch advances.
  const Graph& on_host() const { return on_host_; }

 private:
  friend class BatchSearch;

  const nn::gpu::GpuDevice& device_;
  StaticGraph on_host_;
  nn::gpu::Allocation words_;
};

// For one worker, whose scratch memory it holds. It borrows the graph.
class BatchSearch {
 public:
  // One stream's frames to search.
  struct Chunk {
    LatticeDecoder* decoder = nullptr;  // with no booster
    nn::Matrix scores;                  // a row for each frame, which the device has computed
    bool alive = true;                  // receives what LatticeDecoder::Advance would return
  };

  // `link_bytes` is a stream's share of the room for new layers. If that fills, it is emptied and
  // the streams go on from where they were.
  BatchSearch(const DeviceGraph& graph, const SearchOptions& options, QueueCapacities capacities,
              size_t link_bytes = size_t{2} << 20);
  ~BatchSearch();

  // The device's memory that it takes for each chunk of its largest batch. If that is not there, it
  // searches a part of the batch at a time.
  size_t bytes_per_stream() const;

  // Returns the number of frames whose beam a full queue has narrowed.
  int64_t Run(std::span<Chunk> chunks, SearchScratch& scratch);

 private:
  struct State;

  void Reserve(size_t chunks);
  void Allocate(size_t chunks);
  int64_t Launch(std::span<Chunk* const> chunks, SearchScratch& scratch);

  std::unique_ptr<State> state_;
};

}  // namespace parley::speech

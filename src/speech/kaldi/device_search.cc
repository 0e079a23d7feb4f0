#include "speech/kaldi/device_search.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "speech/kaldi/search/composition.h"

namespace parley::speech {
namespace {

// About what a stream's rows take in a large network's workspace.
constexpr size_t kNetworkBytesPerStream = size_t{4} << 20;

}  // namespace

std::unique_ptr<DeviceSearch> DeviceSearch::Make(const GraphStore& store, const ModelSpec& spec,
                                                 const nn::gpu::GpuDevice& device, int workers) {
  auto search = std::make_unique<DeviceSearch>();
  std::span<const uint32_t> blocks;
  if (store.lexicon) {
    auto expanded = ExpandWhole(Composition(*store.lexicon, store.grammar),
                                kMaxExpandedBytes / sizeof(uint32_t));
    if (!expanded) return nullptr;
    blocks = search->expanded_ = *std::move(expanded);
  } else {
    blocks = store.file.section<uint32_t>(GraphStore::kStates);
  }
  if (blocks.size() >= DeviceGraph::kMaxWords) return nullptr;
  search->graph_ = std::make_unique<DeviceGraph>(blocks, device);

  const size_t stream_bytes =
      BatchSearch(*search->graph_, spec.search, spec.queues).bytes_per_stream() +
      kNetworkBytesPerStream;
  const nn::gpu::MemoryUse memory = device.processor().memory();
  // The other half is for the streams' contexts, and for other models.
  const size_t needed = 2 * stream_bytes * workers;
  const size_t free = memory.total - memory.used;
  if (free < needed) throw nn::gpu::OutOfMemory(device.processor().name(), needed, free);
  search->max_batch_ = std::min(std::bit_floor(free / needed), kMaxBatch);
  return search;
}

}  // namespace parley::speech

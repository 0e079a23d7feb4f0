#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "nn/device.h"
#include "nn/gpu/stream_context.h"

namespace parley::nn::gpu {

// Computes in fp32 or fp16, and holds its own copy of all weights. Each queue has a stream, so one
// queue's copies overlap another's kernels. Any call may throw Fault.
class GpuDevice final : public Device {
 public:
  explicit GpuDevice(std::unique_ptr<Processor> processor) : processor_(std::move(processor)) {}

  const Processor& processor() const { return *processor_; }
  // The stream behind a GpuDevice's queue, for kernels other than nn's ops.
  static StreamContext& ContextOf(Queue& queue);

  const GpuDevice* gpu() const override { return this; }
  std::unique_ptr<Buffer> Allocate(size_t size) const override;
  std::unique_ptr<Weights> Pack(std::span<const float> matrix, int outputs,
                                WeightType type) const override;
  std::unique_ptr<Weights> Adopt(const TiledMatrix& matrix) const override;
  size_t PageBytes(const KvShape& shape) const override;
  std::unique_ptr<KvPages> AllocatePages(const KvShape& shape, int pages) const override;
  std::unique_ptr<CrossKv> AllocateCrossKv(const CrossKvShape& shape) const override;
  std::unique_ptr<Queue> NewSharedQueue(Parallel* threads) const override;

 private:
  class GpuQueue;

  std::unique_ptr<Processor> processor_;
  // A stream and its pinned memory take milliseconds to make, so they outlive their queues.
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<StreamContext>> idle_contexts_;  // guarded by mutex_
};

}  // namespace parley::nn::gpu

#include "nn/gpu/gpu_device.h"

#include "nn/gpu/ops.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr size_t kMaxIdleContexts = 32;

}  // namespace

class GpuDevice::GpuQueue final : public Queue {
 public:
  explicit GpuQueue(const GpuDevice& device) : device_(device) {
    std::unique_lock lock(device.mutex_);
    if (device.idle_contexts_.empty()) {
      lock.unlock();
      context_ = std::make_unique<StreamContext>(*device.processor_);
    } else {
      context_ = std::move(device.idle_contexts_.back());
      device.idle_contexts_.pop_back();
    }
  }

  ~GpuQueue() override {
    try {
      context_->Wait();
      const std::scoped_lock lock(device_.mutex_);
      if (device_.idle_contexts_.size() < kMaxIdleContexts)
        device_.idle_contexts_.push_back(std::move(context_));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed stream is dropped
    }
  }

  StreamContext& context() { return *context_; }

  void Wait() override { context_->Wait(); }
  void Upload(std::span<const float> from, Buffer& to, size_t start) override {
    context_->Upload(std::as_bytes(from), Data(&to) + start);
  }
  void Download(const Buffer& from, size_t start, std::span<float> to) override {
    context_->Download(Data(&from) + start, std::as_writable_bytes(to));
  }
  void CopyAll(std::span<const Copy> copies) override { gpu::CopyAll(*context_, copies); }
  void Product(std::span<const Rows> parts, const Weights& weights, const Epilogue& epilogue,
               const Matrix& out) override {
    gpu::Product(*context_, parts, weights, epilogue, out);
  }
  void Sum(std::span<const Rows> parts, const Epilogue& epilogue, const Matrix& out) override {
    gpu::Sum(*context_, parts, epilogue, out);
  }
  void NormalizeRms(const Matrix& rows, float target_rms) override {
    gpu::NormalizeRms(*context_, rows, target_rms);
  }
  void LogSoftmax(const Matrix& rows) override { gpu::LogSoftmax(*context_, rows); }
  void Embed(const Weights& table, std::span<const int32_t> ids, float scale,
             const Matrix& out) override {
    gpu::Embed(*context_, table, ids, scale, out);
  }
  void Project(const Matrix& in, const Projection& op, const Matrix& out) override {
    gpu::Project(*context_, in, op, out);
  }
  void AddNormalized(const Matrix& in, const Norm& norm, const Matrix& out) override {
    gpu::Normalize(*context_, in, norm, /*add=*/true, out);
  }
  void Normalize(const Matrix& rows, const Norm& norm) override {
    gpu::Normalize(*context_, rows, norm, /*add=*/false, rows);
  }
  void PagedAttention(const Matrix& in, const PagedAttentionOp& op, const Matrix& out) override {
    gpu::PagedAttention(*context_, in, op, out);
  }
  void CopyPage(KvPages& pages, int from, int to) override {
    gpu::CopyPage(*context_, pages, from, to);
  }
  void StoreCrossKv(const Matrix& keys, const Matrix& values, CrossKv& kv) override {
    gpu::StoreCrossKv(*context_, keys, values, kv);
  }
  void CrossAttention(const Matrix& queries, const CrossAttentionOp& op,
                      const Matrix& out) override {
    gpu::CrossAttention(*context_, queries, op, out);
  }
  void Convolve(const Matrix& in, const DepthwiseConvolution& op, const Matrix& out) override {
    gpu::Convolve(*context_, in, op, out);
  }
  void Lstm(const Matrix& gates, const Matrix& cells, const Matrix& out) override {
    gpu::Lstm(*context_, gates, cells, out);
  }

 private:
  const GpuDevice& device_;
  std::unique_ptr<StreamContext> context_;
};

StreamContext& GpuDevice::ContextOf(Queue& queue) {
  return static_cast<GpuQueue&>(queue).context();
}

std::unique_ptr<Buffer> GpuDevice::Allocate(size_t size) const {
  return std::make_unique<GpuBuffer>(*processor_, size);
}

std::unique_ptr<Weights> GpuDevice::Pack(std::span<const float> matrix, int outputs,
                                         WeightType type) const {
  GpuQueue queue(*this);
  auto weights = gpu::Pack(queue.context(), matrix, outputs, type != WeightType::kFp32);
  queue.Wait();
  return weights;
}

std::unique_ptr<Weights> GpuDevice::Adopt(const TiledMatrix& matrix) const {
  GpuQueue queue(*this);
  auto weights = gpu::Adopt(queue.context(), matrix);
  queue.Wait();
  return weights;
}

size_t GpuDevice::PageBytes(const KvShape& shape) const {
  return Elements::Bytes(GpuKvPages::PageSize(shape), shape.reduced);
}

std::unique_ptr<KvPages> GpuDevice::AllocatePages(const KvShape& shape, int pages) const {
  return std::make_unique<GpuKvPages>(*processor_, shape, pages);
}

std::unique_ptr<CrossKv> GpuDevice::AllocateCrossKv(const CrossKvShape& shape) const {
  return std::make_unique<GpuCrossKv>(*processor_, shape);
}

std::unique_ptr<Queue> GpuDevice::NewSharedQueue(Parallel* /*threads*/) const {
  return std::make_unique<GpuQueue>(*this);
}

}  // namespace parley::nn::gpu

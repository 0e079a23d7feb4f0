#include "nn/gpu/gpu_device.h"

#include "nn/gpu/ops.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr size_t kMaxIdlePipes = 32;

}  // namespace

class GpuDevice::GpuQueue final : public Queue {
 public:
  explicit GpuQueue(const GpuDevice& device) : device_(device) {
    std::unique_lock lock(device.mutex_);
    if (device.idle_pipes_.empty()) {
      lock.unlock();
      pipe_ = std::make_unique<Pipe>(*device.processor_);
    } else {
      pipe_ = std::move(device.idle_pipes_.back());
      device.idle_pipes_.pop_back();
    }
  }

  ~GpuQueue() override {
    try {
      pipe_->Wait();
      const std::scoped_lock lock(device_.mutex_);
      if (device_.idle_pipes_.size() < kMaxIdlePipes)
        device_.idle_pipes_.push_back(std::move(pipe_));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed pipe is not kept
    }
  }

  Pipe& pipe() { return *pipe_; }

  void Wait() override { pipe_->Wait(); }
  void Upload(std::span<const float> from, Buffer& to, size_t start) override {
    pipe_->Upload(std::as_bytes(from), Data(&to) + start);
  }
  void Download(const Buffer& from, size_t start, std::span<float> to) override {
    pipe_->Download(Data(&from) + start, std::as_writable_bytes(to));
  }
  void CopyAll(std::span<const Copy> copies) override { gpu::CopyAll(*pipe_, copies); }
  void Product(std::span<const Rows> parts, const Weights& weights, const Epilogue& epilogue,
               const Matrix& out) override {
    gpu::Product(*pipe_, parts, weights, epilogue, out);
  }
  void Sum(std::span<const Rows> parts, const Epilogue& epilogue, const Matrix& out) override {
    gpu::Sum(*pipe_, parts, epilogue, out);
  }
  void NormalizeRms(const Matrix& rows, float target_rms) override {
    gpu::NormalizeRms(*pipe_, rows, target_rms);
  }
  void LogSoftmax(const Matrix& rows) override { gpu::LogSoftmax(*pipe_, rows); }
  void Embed(const Weights& table, std::span<const int32_t> ids, float scale,
             const Matrix& out) override {
    gpu::Embed(*pipe_, table, ids, scale, out);
  }
  void Project(const Matrix& in, const Projection& op, const Matrix& out) override {
    gpu::Project(*pipe_, in, op, out);
  }
  void AddNormalized(const Matrix& in, const Norm& norm, const Matrix& out) override {
    gpu::Normalize(*pipe_, in, norm, /*add=*/true, out);
  }
  void Normalize(const Matrix& rows, const Norm& norm) override {
    gpu::Normalize(*pipe_, rows, norm, /*add=*/false, rows);
  }
  void Attend(const Matrix& in, const Attention& op, const Matrix& out) override {
    gpu::Attend(*pipe_, in, op, out);
  }
  void CopyPage(KvPages& pages, int from, int to) override {
    gpu::CopyPage(*pipe_, pages, from, to);
  }
  void Memorize(const Matrix& keys, const Matrix& values, Memory& memory) override {
    gpu::Memorize(*pipe_, keys, values, memory);
  }
  void AttendMemory(const Matrix& queries, const MemoryAttention& op, const Matrix& out) override {
    gpu::AttendMemory(*pipe_, queries, op, out);
  }

 private:
  const GpuDevice& device_;
  std::unique_ptr<Pipe> pipe_;
};

Pipe& GpuDevice::PipeOf(Queue& queue) { return static_cast<GpuQueue&>(queue).pipe(); }

std::unique_ptr<Buffer> GpuDevice::Allocate(size_t size) const {
  return std::make_unique<GpuBuffer>(*processor_, size);
}

std::unique_ptr<Weights> GpuDevice::Pack(std::span<const float> matrix, int outputs,
                                         WeightType type) const {
  GpuQueue queue(*this);
  auto weights = gpu::Pack(queue.pipe(), matrix, outputs, type != WeightType::kFp32);
  queue.Wait();
  return weights;
}

std::unique_ptr<Weights> GpuDevice::Adopt(const TiledMatrix& matrix) const {
  GpuQueue queue(*this);
  auto weights = gpu::Adopt(queue.pipe(), matrix);
  queue.Wait();
  return weights;
}

size_t GpuDevice::PageBytes(const KvShape& shape) const {
  return Elements::Bytes(GpuKvPages::PageSize(shape), shape.half);
}

std::unique_ptr<KvPages> GpuDevice::AllocatePages(const KvShape& shape, int pages) const {
  return std::make_unique<GpuKvPages>(*processor_, shape, pages);
}

std::unique_ptr<Memory> GpuDevice::AllocateMemory(const MemoryShape& shape) const {
  return std::make_unique<GpuMemory>(*processor_, shape);
}

std::unique_ptr<Queue> GpuDevice::NewSharedQueue(Parallel* /*threads*/) const {
  return std::make_unique<GpuQueue>(*this);
}

}  // namespace parley::nn::gpu

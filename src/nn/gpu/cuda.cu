// All the calls of CUDA's runtime and of cuBLAS.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <set>
#include <type_traits>

#include "nn/gpu/processor.h"

namespace parley::nn::gpu {
namespace {

void Check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  throw Fault(std::string("CUDA failed to ") + doing + ": " + cudaGetErrorString(result));
}

void Check(cublasStatus_t result, const char* doing) {
  if (result == CUBLAS_STATUS_SUCCESS) return;
  throw Fault(std::string("cuBLAS failed to ") + doing + ": " + cublasGetStatusString(result));
}

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

Owned<cudaStream_t> MakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  return {stream, cudaStreamDestroy};
}

// A blocking event: a thread that waits for it sleeps, and leaves its core to others.
Owned<cudaEvent_t> MakeEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
        "make an event");
  return {event, cudaEventDestroy};
}

Owned<cublasHandle_t> MakeBlas(cudaStream_t stream) {
  cublasHandle_t blas = nullptr;
  Check(cublasCreate(&blas), "start");
  Owned<cublasHandle_t> owned(blas, cublasDestroy);
  Check(cublasSetStream(blas, stream), "start");
  return owned;
}

Owned<cudaMemPool_t> MakePool(int index) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  Check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  Owned<cudaMemPool_t> owned(pool, cudaMemPoolDestroy);
  // Otherwise freed memory would go back to the driver at the next wait, and be mapped again.
  uint64_t kept = UINT64_MAX;
  Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "size its pool");
  return owned;
}

// The runtime cannot tell the size of an allocation. The driver can, and is not linked.
size_t BytesFrom(void* address) {
  void* function = nullptr;
  Check(cudaGetDriverEntryPointByVersion("cuMemGetAddressRange", &function, 12000,
                                         cudaEnableDefault, nullptr),
        "find cuMemGetAddressRange");
  const auto range = reinterpret_cast<CUresult (*)(CUdeviceptr*, size_t*, CUdeviceptr)>(function);
  const auto start = reinterpret_cast<CUdeviceptr>(address);
  CUdeviceptr base = 0;
  size_t size = 0;
  return range != nullptr && range(&base, &size, start) == CUDA_SUCCESS ? base + size - start : 0;
}

__global__ void Probe() {}

class Cuda final : public Processor {
 public:
  explicit Cuda(int index) : index_(index) {
    Select();
    Check(cudaGetDeviceProperties(&properties_, index), "describe the device");
    cudaFuncAttributes unused;
    if (cudaFuncGetAttributes(&unused, Probe) != cudaSuccess) {
      throw Fault("this build has no code for " + name() + "; build with CUDAARCHS=" +
                  std::to_string(10 * properties_.major + properties_.minor));
    }
    pool_ = MakePool(index);
    allocating_ = MakeStream();
    freeing_ = MakeStream();
    reached_ = MakeEvent();
  }

  // Every call starts with this, since CUDA's current device is per thread.
  void Select() const { Check(cudaSetDevice(index_), "select the device"); }

  std::string name() const override {
    return "cuda:" + std::to_string(index_) + " (" + properties_.name + ")";
  }

  std::string uuid() const override {
    std::string text = "GPU";
    for (int i = 0; i < 16; ++i) {
      if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
      const auto byte = static_cast<uint8_t>(properties_.uuid.bytes[i]);
      text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    return text;
  }

  MemoryUse memory() const override {
    size_t free = 0;
    size_t total = 0;
    Select();
    Check(cudaMemGetInfo(&free, &total), "measure the memory");
    uint64_t reserved = 0;
    uint64_t used = 0;
    Check(cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrReservedMemCurrent, &reserved),
          "measure its pool");
    Check(cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrUsedMemCurrent, &used),
          "measure its pool");
    return {total, total - std::min<size_t>(total, free + reserved - std::min(used, reserved))};
  }

  Allocation Allocate(size_t bytes) const override {
    Select();
    void* memory = nullptr;
    const auto allocate = [&] {
      return cudaMallocFromPoolAsync(&memory, std::max<size_t>(bytes, 1), pool_.get(),
                                     allocating_.get());
    };
    cudaError_t result = allocate();
    if (result == cudaErrorMemoryAllocation) {
      Check(cudaStreamSynchronize(freeing_.get()), "free memory");
      Check(cudaMemPoolTrimTo(pool_.get(), 0), "free memory");
      result = allocate();
    }
    if (result == cudaErrorMemoryAllocation) {
      const MemoryUse use = this->memory();
      throw OutOfMemory(name(), bytes, use.total - use.used);
    }
    Check(result, "allocate memory");
    Allocation allocation(static_cast<std::byte*>(memory),
                          [this](std::byte* freed) { Free(freed); });
    Check(cudaStreamSynchronize(allocating_.get()), "allocate memory");
    return allocation;
  }

  Allocation AllocatePinned(size_t bytes) const override {
    Select();
    void* memory = nullptr;
    Check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "pin memory of the host");
    return {static_cast<std::byte*>(memory), cudaFreeHost};
  }

  Allocation OpenShared(std::string_view handle, size_t bytes) const override {
    cudaIpcMemHandle_t opened{};
    static_assert(sizeof(opened) == kHandleBytes);
    std::memcpy(&opened, handle.data(), std::min(handle.size(), kHandleBytes));
    Select();
    void* memory = nullptr;
    Check(cudaIpcOpenMemHandle(&memory, opened, cudaIpcMemLazyEnablePeerAccess), "open the handle");
    Allocation allocation(static_cast<std::byte*>(memory), [index = index_](std::byte* closed) {
      cudaSetDevice(index);
      cudaIpcCloseMemHandle(closed);
    });
    if (const size_t size = BytesFrom(memory); size < bytes) {
      throw Fault("the handle's memory has only " + std::to_string(size) + " bytes");
    }
    return allocation;
  }

  std::unique_ptr<Stream> NewStream() const override;

 private:
  friend class CudaStream;

  // Frees once all streams have passed this point. The next call that can throw reports any error.
  void Free(std::byte* memory) const {
    const std::scoped_lock lock(mutex_);
    cudaSetDevice(index_);
    for (cudaStream_t stream : streams_) {
      cudaEventRecord(reached_.get(), stream);
      cudaStreamWaitEvent(freeing_.get(), reached_.get(), 0);
    }
    cudaFreeAsync(memory, freeing_.get());
  }

  const int index_;
  cudaDeviceProp properties_{};
  Owned<cudaMemPool_t> pool_;
  Owned<cudaStream_t> allocating_;
  Owned<cudaStream_t> freeing_;
  mutable std::mutex mutex_;  // guards the rest
  Owned<cudaEvent_t> reached_;
  mutable std::set<cudaStream_t> streams_;
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(const Cuda& cuda) : cuda_(cuda) {
    const std::scoped_lock lock(cuda_.mutex_);
    cuda_.streams_.insert(stream_.get());
  }

  ~CudaStream() override {
    cudaSetDevice(cuda_.index_);
    cudaStreamSynchronize(stream_.get());
    const std::scoped_lock lock(cuda_.mutex_);
    cuda_.streams_.erase(stream_.get());
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, Selected()), "copy memory");
  }

  void Fill(void* to, uint8_t byte, size_t bytes) override {
    Check(cudaMemsetAsync(to, byte, bytes, Selected()), "fill memory");
  }

  // cuBLAS reads matrices by columns, so it is asked for the transpose.
  void Multiply(const MatrixProduct& product) override {
    cuda_.Select();
    const cudaDataType type = product.half ? CUDA_R_16F : CUDA_R_32F;
    const float one = 1;
    const float zero = 0;
    Check(cublasGemmEx(blas_.get(), CUBLAS_OP_T, CUBLAS_OP_N, product.outputs, product.rows,
                       product.inputs, &one, product.weights, type, product.inputs, product.in,
                       type, product.inputs, &zero, product.out, CUDA_R_32F, product.outputs,
                       CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
          "multiply");
  }

  void Run(Launch launch) override {
    cudaStream_t stream = Selected();
    cudaGetLastError();  // clears the error of an earlier call
    launch.on_cuda(stream);
    Check(cudaGetLastError(), "launch a kernel");
  }

  void Wait() override {
    Check(cudaEventRecord(done_.get(), Selected()), "do its work");
    Check(cudaEventSynchronize(done_.get()), "do its work");
  }

 private:
  cudaStream_t Selected() const {
    cuda_.Select();
    return stream_.get();
  }

  const Cuda& cuda_;
  const Owned<cudaStream_t> stream_ = MakeStream();
  const Owned<cudaEvent_t> done_ = MakeEvent();
  const Owned<cublasHandle_t> blas_ = MakeBlas(stream_.get());
};

std::unique_ptr<Stream> Cuda::NewStream() const {
  Select();
  return std::make_unique<CudaStream>(*this);
}

}  // namespace

std::unique_ptr<Processor> OpenCuda(int index) {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result != cudaSuccess && result != cudaErrorNoDevice) {
    throw Fault("found no NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000) + " (" +
                cudaGetErrorString(result) + "); install one, or use the CPU");
  }
  if (index < 0 || index >= count) {
    throw Fault("there is no device cuda:" + std::to_string(index) + ", since CUDA sees " +
                std::to_string(count) + "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  return std::make_unique<Cuda>(index);
}

}  // namespace parley::nn::gpu

// What the GPU path needs from a driver: memory and streams. CUDA implements it, and so does an
// emulator that runs the same kernels on CPU threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "nn/parallel.h"

namespace parley::nn::gpu {

// A GPU error. The message names the cause and the remedy.
class Fault : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

class OutOfMemory : public std::bad_alloc {
 public:
  OutOfMemory(const std::string& processor, size_t wanted, size_t free)
      : message_(processor + " has " + std::to_string(free >> 20) + " MiB free, and " +
                 std::to_string((wanted >> 20) + 1) +
                 " MiB more are needed; free some, or use a smaller model or cache") {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // copied without throwing
};

using Allocation = std::shared_ptr<std::byte>;

// One kernel launch. `on_cuda` takes a cudaStream_t, and is set only if nvcc compiled the kernel.
struct Launch {
  std::function<void(Parallel&)> on_host;
  std::function<void(void*)> on_cuda;
};

// out[rows][outputs] = in[rows][inputs] * weights[outputs][inputs]^T, summed in fp32. `inputs` and
// `outputs` are multiples of kAlignment.
struct MatrixProduct {
  static constexpr int kAlignment = 8;

  const void* in;
  const void* weights;
  bool half;  // `in` and `weights` are fp16
  float* out;
  int rows;
  int outputs;
  int inputs;
};

// Work runs in the order of the calls, some time before Wait returns. For one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Between device memory and pinned memory.
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
  virtual void Fill(void* to, uint8_t byte, size_t bytes) = 0;
  virtual void Multiply(const MatrixProduct& product) = 0;
  virtual void Run(Launch launch) = 0;
  virtual void Wait() = 0;
};

struct MemoryUse {
  size_t total = 0;
  size_t used = 0;
};

// One GPU, real or emulated. Thread-safe. It must outlive its allocations and streams.
class Processor {
 public:
  static constexpr size_t kHandleBytes = 64;

  virtual ~Processor() = default;

  virtual std::string name() const = 0;
  virtual std::string uuid() const = 0;
  virtual MemoryUse memory() const = 0;

  // Freeing is stream-ordered: the memory stays valid for all work that is already queued.
  virtual Allocation Allocate(size_t bytes) const = 0;
  // Page-locked host memory, for asynchronous copies.
  virtual Allocation AllocatePinned(size_t bytes) const = 0;
  // Maps at least `bytes` of another process's device memory, by its cudaIpcMemHandle_t.
  virtual Allocation OpenShared(std::string_view handle, size_t bytes) const = 0;
  virtual std::unique_ptr<Stream> NewStream() const = 0;
};

// Throws Fault if this build has no CUDA, or this machine has no driver or no such device.
std::unique_ptr<Processor> OpenCuda(int index);

// The emulator defers work as long as it may and fills new memory with NaNs, to expose a missing
// wait or write. A shared handle is the name of a POSIX shared memory object.
std::unique_ptr<Processor> OpenEmulator(size_t memory_bytes = size_t{8} << 30);

}  // namespace parley::nn::gpu

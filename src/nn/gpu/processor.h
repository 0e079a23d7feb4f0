// What the GPU path needs from a GPU: memory, and streams of work. CUDA is one processor; the other
// runs the same kernels on CPU threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "nn/parallel.h"

namespace parley::nn::gpu {

// Its message names the cause and the remedy.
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

using Block = std::shared_ptr<std::byte>;

// One launch of a kernel. `on_cuda` takes a cudaStream_t, and exists if CUDA's compiler made it.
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
  bool half;  // of those two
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

// Thread-safe. It must outlive its blocks and streams.
class Processor {
 public:
  static constexpr size_t kHandleBytes = 64;

  virtual ~Processor() = default;

  virtual std::string name() const = 0;
  virtual std::string uuid() const = 0;
  virtual MemoryUse memory() const = 0;

  // Once let go, it stays valid for the work that any stream has been given so far.
  virtual Block Allocate(size_t bytes) const = 0;
  // Memory of the host that copies can use while the host goes on.
  virtual Block AllocatePinned(size_t bytes) const = 0;
  // At least `bytes` of another process's device memory, by its cudaIpcMemHandle_t.
  virtual Block OpenShared(std::string_view handle, size_t bytes) const = 0;
  virtual std::unique_ptr<Stream> NewStream() const = 0;
};

// Throws Fault if this build has no CUDA, or this machine has no driver or no such device.
std::unique_ptr<Processor> OpenCuda(int index);

// It does its work as late as it may and in new memory full of NaNs, so that a missing wait or a
// missing write shows. A shared handle is the name of a POSIX shared memory object.
std::unique_ptr<Processor> OpenEmulator(size_t memory_bytes = size_t{8} << 30);

}  // namespace parley::nn::gpu

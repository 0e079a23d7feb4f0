#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "nn/gpu/processor.h"

namespace parley::nn::gpu {

// Device memory that grows to the largest size asked of it, and then loses its contents.
class Scratch {
 public:
  explicit Scratch(const Processor& processor) : processor_(processor) {}

  template <typename T>
  T* Get(size_t count) {
    return reinterpret_cast<T*>(Reserve(count * sizeof(T)));
  }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* Reserve(size_t bytes);

  const Processor& processor_;
  Block block_;
  size_t bytes_ = 0;
};

// A stream, with the pinned memory through which its copies go. For one thread at a time.
class Pipe {
 public:
  explicit Pipe(const Processor& processor);

  const Processor& processor() const { return processor_; }
  Stream& stream();

  // A copy on the device, which lasts until the next Upload or wait. Those that are sent together
  // go as one copy, at the next call of stream().
  template <typename T>
  const T* Send(std::span<const T> values) {
    return reinterpret_cast<const T*>(SendBytes(std::as_bytes(values)));
  }
  template <typename T>
  const T* Send(const std::vector<T>& values) {
    return Send(std::span(values));
  }

  // `from` may be freed once it returns.
  void Upload(std::span<const std::byte> from, void* to);
  // Waits. The result lasts until the next Fetch.
  template <typename T>
  std::span<const T> Fetch(const T* from, size_t count) {
    return {reinterpret_cast<const T*>(FetchBytes(from, count * sizeof(T))), count};
  }
  void Download(const void* from, std::span<std::byte> to);
  void Wait();

  // For the inputs and the result of a product.
  Scratch operands;
  Scratch results;

 private:
  struct Chunk {
    Block pinned;
    Block device;
    size_t size = 0;
    size_t used = 0;
  };

  // Copies `values` to the end of a chunk's pinned memory, and returns where in it they start.
  std::pair<const Chunk*, size_t> Stage(std::span<const std::byte> values);
  const std::byte* SendBytes(std::span<const std::byte> values);
  const std::byte* FetchBytes(const void* from, size_t bytes);

  const Processor& processor_;
  std::vector<Chunk> chunks_;
  struct {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    size_t bytes = 0;
  } unsent_;
  size_t staged_ = 0;  // since the last wait
  Block fetched_;
  size_t fetched_size_ = 0;
  std::unique_ptr<Stream> stream_;  // goes first, with the work that uses the rest
};

}  // namespace parley::nn::gpu

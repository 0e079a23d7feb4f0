#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <mutex>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "nn/gpu/elements.h"
#include "nn/gpu/emulator_threads.h"
#include "nn/gpu/processor.h"

namespace parley::nn::gpu {
namespace {

constexpr int kLanes = MatrixProduct::kAlignment;
constexpr int kOutputsPerPart = 8 * kLanes;

// The values themselves if they are floats, else a copy in `storage`.
const float* AsFloats(const void* data, bool half, size_t first, size_t count,
                      std::vector<float>& storage) {
  if (!half) return static_cast<const float*>(data) + first;
  storage.resize(count);
  const auto* halves = static_cast<const uint16_t*>(data) + first;
  for (size_t i = 0; i < count; ++i) storage[i] = FromHalf(halves[i]);
  return storage.data();
}

// Four outputs at a time, written so that the compiler makes vector code of it.
void MultiplyRow(const float* in, const float* weights, size_t inputs, int outputs, float* out) {
  for (int first = 0; first < outputs; first += 4, weights += 4 * inputs) {
    std::array<std::array<float, kLanes>, 4> sums{};
    for (size_t i = 0; i < inputs; i += kLanes) {
#pragma GCC unroll 4
      for (int output = 0; output < 4; ++output) {
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) {
          sums[output][lane] += in[i + lane] * weights[output * inputs + i + lane];
        }
      }
    }
    for (const auto& lanes : sums) *out++ = std::accumulate(lanes.begin(), lanes.end(), 0.0F);
  }
}

void MultiplyOnHost(const MatrixProduct& product, Parallel& threads) {
  const size_t inputs = product.inputs;
  std::vector<float> widened;
  const float* in = AsFloats(product.in, product.half, 0, product.rows * inputs, widened);
  threads.For((product.outputs + kOutputsPerPart - 1) / kOutputsPerPart, [&](int part) {
    const int first = part * kOutputsPerPart;
    const int count = std::min(kOutputsPerPart, product.outputs - first);
    std::vector<float> storage;
    const float* weights =
        AsFloats(product.weights, product.half, first * inputs, count * inputs, storage);
    for (int row = 0; row < product.rows; ++row) {
      MultiplyRow(in + row * inputs, weights, inputs, count,
                  product.out + size_t{1} * row * product.outputs + first);
    }
  });
}

Allocation Poisoned(size_t bytes) {
  Allocation allocation(new std::byte[bytes], std::default_delete<std::byte[]>());
  std::memset(allocation.get(), 0xFF, bytes);
  return allocation;
}

class Emulator final : public Processor {
 public:
  explicit Emulator(size_t memory_bytes)
      : total_(memory_bytes),
        threads_(static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 2U, 8U))) {}

  std::string name() const override { return "the emulated GPU"; }
  std::string uuid() const override { return "GPU-emulated"; }
  MemoryUse memory() const override { return {total_, used_}; }

  Allocation Allocate(size_t bytes) const override {
    if (const size_t used = used_; bytes > total_ - std::min(used, total_)) {
      throw OutOfMemory(name(), bytes, total_ - std::min(used, total_));
    }
    Allocation memory = Poisoned(bytes);
    std::byte* const data = memory.get();
    used_ += bytes;
    return {data, [this, bytes, memory = std::move(memory)](std::byte*) mutable {
              used_ -= bytes;
              const std::scoped_lock lock(mutex_);
              for (Backlog* backlog : backlogs_) {
                if (!backlog->work.empty()) backlog->freed.push_back(memory);
              }
              memory.reset();
            }};
  }

  Allocation AllocatePinned(size_t bytes) const override { return Poisoned(bytes); }

  Allocation OpenShared(std::string_view handle, size_t bytes) const override {
    const int file = shm_open(std::string(handle).c_str(), O_RDWR | O_CLOEXEC, 0);
    if (file < 0) throw Fault("the handle names no memory");
    struct stat info{};
    const bool fits = fstat(file, &info) == 0 && std::cmp_greater_equal(info.st_size, bytes);
    void* memory =
        fits ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : nullptr;
    close(file);
    if (!fits)
      throw Fault("the handle's memory has only " + std::to_string(info.st_size) + " bytes");
    if (memory == MAP_FAILED) throw Fault("the handle's memory cannot be mapped");
    return {static_cast<std::byte*>(memory), [bytes](std::byte* closed) { munmap(closed, bytes); }};
  }

  std::unique_ptr<Stream> NewStream() const override;

 private:
  friend class EmulatedStream;

  // A stream's pending work, and the memory that was freed meanwhile and must outlive it.
  struct Backlog {
    std::deque<std::function<void(Parallel&)>> work;
    std::vector<Allocation> freed;
  };

  const size_t total_;
  mutable std::atomic<size_t> used_ = 0;
  mutable EmulatorThreads threads_;
  mutable std::mutex mutex_;  // guards the backlogs
  mutable std::set<Backlog*> backlogs_;
};

class EmulatedStream final : public Stream {
 public:
  explicit EmulatedStream(const Emulator& emulator) : emulator_(emulator) {
    const std::scoped_lock lock(emulator_.mutex_);
    emulator_.backlogs_.insert(&backlog_);
  }

  ~EmulatedStream() override {
    const std::scoped_lock lock(emulator_.mutex_);
    emulator_.backlogs_.erase(&backlog_);
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    Run({[=](Parallel&) { std::memcpy(to, from, bytes); }});
  }
  void Fill(void* to, uint8_t byte, size_t bytes) override {
    Run({[=](Parallel&) { std::memset(to, byte, bytes); }});
  }
  void Multiply(const MatrixProduct& product) override {
    Run({[=](Parallel& threads) { MultiplyOnHost(product, threads); }});
  }

  void Run(Launch launch) override {
    const std::scoped_lock lock(emulator_.mutex_);
    backlog_.work.push_back(std::move(launch.on_host));
  }

  void Wait() override {
    for (const auto& work : backlog_.work) work(emulator_.threads_);
    const std::scoped_lock lock(emulator_.mutex_);
    backlog_.work.clear();
    backlog_.freed.clear();
  }

 private:
  const Emulator& emulator_;
  Emulator::Backlog backlog_;
};

std::unique_ptr<Stream> Emulator::NewStream() const {
  return std::make_unique<EmulatedStream>(*this);
}

}  // namespace

std::unique_ptr<Processor> OpenEmulator(size_t memory_bytes) {
  return std::make_unique<Emulator>(memory_bytes);
}

}  // namespace parley::nn::gpu

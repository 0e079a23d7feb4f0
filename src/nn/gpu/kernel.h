// How one body runs on a GPU and on CPU threads. With elements.h, it has all the device-only code.
//
//   ForEach(stream, count, [=] PARLEY_KERNEL(size_t i) { out[i] = 2 * in[i]; });
//
//   ForEachTeam<128>(stream, rows, [=] PARLEY_KERNEL(int row, const Team& team, Nothing&) {
//     const float sum = team.Sum(width, [&](int i) { return in[row * width + i]; });
//     team.For(width, [&](int i) { in[row * width + i] /= sum; });
//   });
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "nn/gpu/elements.h"
#include "nn/gpu/processor.h"

namespace parley::nn::gpu {

using Word64 = unsigned long long;  // as CUDA's atomics spell it

// These order nothing but the accesses to `place`. Each returns what it held before.
#ifdef __CUDA_ARCH__
template <typename T>
PARLEY_KERNEL T AtomicLoad(T& place) {
  return *static_cast<volatile T*>(&place);
}
template <typename T>
PARLEY_KERNEL T AtomicAdd(T& place, T value) {
  return atomicAdd(&place, value);
}
template <typename T>
PARLEY_KERNEL T AtomicMin(T& place, T value) {
  return atomicMin(&place, value);
}
template <typename T>
PARLEY_KERNEL T AtomicReplace(T& place, T expected, T value) {
  return atomicCAS(&place, expected, value);
}
#else
template <typename T>
PARLEY_KERNEL T AtomicLoad(T& place) {
  return std::atomic_ref<T>(place).load(std::memory_order_relaxed);
}
template <typename T>
PARLEY_KERNEL T AtomicAdd(T& place, T value) {
  return std::atomic_ref<T>(place).fetch_add(value, std::memory_order_relaxed);
}
template <typename T>
PARLEY_KERNEL T AtomicReplace(T& place, T expected, T value) {
  std::atomic_ref<T>(place).compare_exchange_strong(expected, value, std::memory_order_relaxed);
  return expected;
}
template <typename T>
PARLEY_KERNEL T AtomicMin(T& place, T value) {
  T held = AtomicLoad(place);
  while (value < held) {
    const T before = AtomicReplace(place, held, value);
    if (before == held) break;
    held = before;
  }
  return held;
}
#endif

// Calls body(count - 1) to body(0), in runs that `threads` share if given. Backwards, so that a
// body that counts on the order fails on the host too.
template <typename Index, typename Body>
void ForOnHost(Parallel* threads, Index count, Index least_run, const Body& body) {
  const size_t runs = threads == nullptr ? 1 : std::min<size_t>(count / least_run, 16);
  const auto run = [&](size_t index, size_t of) {
    const auto first = static_cast<Index>(count * index / of);
    for (auto i = static_cast<Index>(count * (index + 1) / of); i > first;) body(--i);
  };
  if (runs <= 1) return run(0, 1);
  threads->For(static_cast<int>(runs), [&](int index) { run(index, runs); });
}

// The lanes of one CUDA block. All of them run the code between these calls alike, so that code may
// read memory and change its own variables, and nothing else. A body may write memory, and must
// leave those variables alone. Each call is a barrier, both as it begins and as it ends.
class Team {
 public:
  PARLEY_KERNEL explicit Team(Parallel* host_threads) : host_threads_(host_threads) {}

  template <typename Body>
  PARLEY_KERNEL void For(int count, const Body& body) const {
#ifdef __CUDA_ARCH__
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
    __syncthreads();
#else
    ForOnHost(host_threads_, count, 512, body);
#endif
  }

  template <typename Body>
  PARLEY_KERNEL void Once(const Body& body) const {
#ifdef __CUDA_ARCH__
    For(1, [&](int) { body(); });
#else
    body();
#endif
  }

  // Of term(0) to term(count - 1), each of which is a body. The order of a sum is fixed.
  template <typename Term>
  PARLEY_KERNEL float Sum(int count, const Term& term) const {
    return Reduce(count, term, 0, [](float a, float b) { return a + b; });
  }
  template <typename Term>
  PARLEY_KERNEL float Max(int count, const Term& term) const {
    return Reduce(count, term, -kInfinity, [](float a, float b) { return Greater(a, b); });
  }

 private:
  template <typename Term, typename Join>
  PARLEY_KERNEL float Reduce(int count, const Term& term, float none, const Join& join) const {
    float all = none;
#ifdef __CUDA_ARCH__
    __shared__ float of_warps[32];
    float own = none;
    For(count, [&](int i) { own = join(own, term(i)); });
    for (int step = 16; step > 0; step /= 2) own = join(own, __shfl_xor_sync(~0U, own, step));
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) all = join(all, of_warps[warp]);
#else
    constexpr int kRun = 256;  // in runs, or a long sum would lose its small terms
    for (int first = 0; first < count; first += kRun) {
      float own = none;
      for (int i = Lesser(first + kRun, count); i > first;) own = join(own, term(--i));
      all = join(all, own);
    }
#endif
    return all;
  }

  Parallel* host_threads_;
};

struct Nothing {};

#ifdef __CUDACC__
template <typename Body>
__global__ void EachOnCuda(size_t count, Body body) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) body(i);
}

template <int kLanes, typename Shared, typename Body>
__global__ void __launch_bounds__(kLanes) TeamOnCuda(Body body) {
  __shared__ Shared shared;
  body(static_cast<int>(blockIdx.x), Team(nullptr), shared);
}
#endif

template <typename Body>
void ForEach(Stream& stream, size_t count, const Body& body) {
  if (count == 0) return;
  Launch launch{[=](Parallel& threads) { ForOnHost(&threads, count, size_t{4096}, body); }, {}};
#ifdef __CUDACC__
  launch.on_cuda = [=](void* cuda) {
    const auto blocks = static_cast<unsigned>((count + 255) / 256);
    EachOnCuda<<<blocks, 256, 0, static_cast<cudaStream_t>(cuda)>>>(count, body);
  };
#endif
  stream.Run(std::move(launch));
}

// Each team has a `Shared` of its own in fast memory, with undefined contents. On the host, the
// threads share the lanes of a wide team, as a GPU's would, and otherwise take a team each.
template <int kLanes, typename Shared = Nothing, typename Body>
void ForEachTeam(Stream& stream, int count, const Body& body) {
  static_assert(kLanes % 32 == 0 && kLanes <= 1024);
  if (count == 0) return;
  Launch launch;
  launch.on_host = [=](Parallel& threads) {
    const bool wide = kLanes >= 512;
    ForOnHost(wide ? nullptr : &threads, count, 8, [&](int index) {
      Shared shared;
      std::memset(&shared, 0xFF, sizeof(shared));
      body(index, Team(wide ? &threads : nullptr), shared);
    });
  };
#ifdef __CUDACC__
  launch.on_cuda = [=](void* cuda) {
    TeamOnCuda<kLanes, Shared><<<count, kLanes, 0, static_cast<cudaStream_t>(cuda)>>>(body);
  };
#endif
  stream.Run(std::move(launch));
}

}  // namespace parley::nn::gpu

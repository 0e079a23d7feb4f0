// Scalar helpers and fp16 conversion for kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
// Marks code that is compiled for both the host and the device.
#define PARLEY_KERNEL __host__ __device__
#else
#define PARLEY_KERNEL
#endif

namespace parley::nn::gpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Unlike std::min and std::max, by value: device code cannot refer to the host's constants.
template <typename T>
PARLEY_KERNEL T Min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
PARLEY_KERNEL T Max(T a, T b) {
  return a < b ? b : a;
}

PARLEY_KERNEL inline uint32_t BitsOf(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}
PARLEY_KERNEL inline float FromBits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof(bits));
  return value;
}

// Rounds to the nearest 16-bit float, and never to infinity.
PARLEY_KERNEL inline uint16_t ToHalf(float value) {
  constexpr float kLargest = 65504;
  value = Min(Max(value, -kLargest), kLargest);
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const uint32_t sign = BitsOf(value) >> 16 & 0x8000;
  const uint32_t size = BitsOf(value) & 0x7FFFFFFF;
  if (size > BitsOf(kInfinity)) return 0x7E00;
  // Subnormals: floats near 0.5 have their spacing, so adding 0.5 does the rounding.
  if (size < BitsOf(0x1p-14F)) return sign | (BitsOf(FromBits(size) + 0.5F) - BitsOf(0.5F));
  return sign | (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
#endif
}

PARLEY_KERNEL inline float FromHalf(uint16_t half) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(half));
#else
  const uint32_t size = half & 0x7FFF;
  const uint32_t bits = size < 0x400 ? BitsOf(static_cast<float>(size) * 0x1p-24F)
                                     : (size << 13) + ((size < 0x7C00 ? 112 : 224) << 23);
  return FromBits(bits | uint32_t{half & 0x8000U} << 16);
#endif
}

// An array of floats of 16 or 32 bits, in device memory.
struct Elements {
  static constexpr size_t Bytes(size_t count, bool half) { return count * (half ? 2 : 4); }

  PARLEY_KERNEL float Get(size_t i) const {
    return half ? FromHalf(static_cast<const uint16_t*>(data)[i]) : static_cast<float*>(data)[i];
  }
  PARLEY_KERNEL void Set(size_t i, float value) const {
    if (half) {
      static_cast<uint16_t*>(data)[i] = ToHalf(value);
    } else {
      static_cast<float*>(data)[i] = value;
    }
  }

  void* data;
  bool half;
};

}  // namespace parley::nn::gpu

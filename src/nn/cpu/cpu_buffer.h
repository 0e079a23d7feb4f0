#pragma once

#include <hwy/aligned_allocator.h>

#include <span>

#include "nn/device.h"

namespace parley::nn::cpu {

struct CpuBuffer final : Buffer {
  explicit CpuBuffer(size_t size) : values(size) {}
  size_t size() const override { return values.size(); }

  hwy::AlignedVector<float> values;
};

inline const float* Data(const Buffer* buffer) {
  return buffer == nullptr ? nullptr : static_cast<const CpuBuffer*>(buffer)->values.data();
}
inline float* Data(Buffer* buffer) { return static_cast<CpuBuffer*>(buffer)->values.data(); }

inline std::span<float> Row(const Matrix& matrix, int index) {
  return {Data(matrix.buffer) + matrix.start + size_t{1} * index * matrix.step(),
          static_cast<size_t>(matrix.width)};
}

}  // namespace parley::nn::cpu

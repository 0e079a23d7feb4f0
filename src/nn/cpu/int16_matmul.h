// Products of 8-bit numbers on processors without VNNI, where a vector's lanes sum in 16 bits.
// oneDNN widens every pair of products. Here the weights are scaled so that four pairs cannot
// overflow, which takes a third less time, for as much rounding as 7-bit weights have.
#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <span>

namespace parley::nn::cpu {

// Immutable.
class Int16MatMul {
 public:
  // The inputs that are summed before they are widened.
  static constexpr int kRun = 16;

  // The most by which an output's weights may be multiplied before they are rounded to levels.
  static float LargestFactor(std::span<const float> weights);

  // `levels` is [outputs][inputs].
  Int16MatMul(std::span<const int8_t> levels, int outputs);

  // It may read kRun bytes past the last row.
  void Run(const uint8_t* in, int rows, int32_t* out) const;

  struct Packed {
    int outputs = 0;
    int inputs = 0;
    hwy::AlignedVector<int8_t> levels;  // [output / panel][input / 4][output % panel][input % 4]
  };

 private:
  Packed packed_;
};

}  // namespace parley::nn::cpu

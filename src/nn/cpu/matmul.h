// Products of a tile of rows with packed weights, on oneDNN.
#pragma once

#include <memory>

#include "nn/device.h"

namespace parley::nn::cpu {

// Kernels are generated for multiples of kRowStep rows, up to kTileRows.
inline constexpr int kRowStep = 8;
inline constexpr int kTileRows = 96;

// Whether 8-bit products sum in 32 bits. Without VNNI they pass through 16 bits and can saturate.
bool HasExactInt8Sums();

// What one thread needs to run products.
class MatMulContext {
 public:
  MatMulContext();
  ~MatMulContext();

 private:
  friend class MatMul;
  struct State;
  std::unique_ptr<State> state_;
};

// Thread-safe.
class MatMul {
 public:
  // `weights` is [outputs][inputs] of float or, if HasExactInt8Sums, int8_t.
  MatMul(const void* weights, int outputs, int inputs, WeightType type);
  ~MatMul();

  // Whether oneDNN has vector code for this many rows on this processor.
  bool IsOptimized(int rows) const;

  // `in` is float or uint8_t and `out` is float or int32_t. Both need room for `rows` rounded up to
  // kRowStep.
  void Run(const void* in, int rows, void* out, MatMulContext& context) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace parley::nn::cpu

#include "nn/cpu/sequence_ops.h"

#include <algorithm>

#include "nn/cpu/cpu_buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/sequence_ops.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRowsPerPart = 16;

HWY_FLATTEN void ConvolveRow(const Matrix& in, const DepthwiseConvolution& op,
                             std::span<const int32_t> sources, std::span<float> row) {
  float* const sums = row.data();
  const float* const bias = Data(op.bias);
  const float* const weights = Data(op.weights);
  const float* const rows = Row(in, 0).data();
  const size_t step = in.step();
  ForEachPiece(row.size(), [=](auto piece) HWY_ATTR {
    Vector sum = piece.Load(bias);
    for (size_t tap = 0; tap < sources.size(); ++tap) {
      if (sources[tap] == DepthwiseConvolution::kPadding) continue;
      sum = hn::MulAdd(piece.Load(rows + sources[tap] * step),
                       piece.Load(weights + tap * row.size()), sum);
    }
    piece.Store(sum, sums);
  });
  if (op.norm.weights != nullptr) ApplyNorm(row, op.norm, sums);
  if (!op.silu) return;
  ForEachPiece(row.size(), [=](auto piece) HWY_ATTR {
    const Vector x = piece.Load(sums);
    piece.Store(TimesSigmoid(x, x), sums);
  });
}

void Convolve(const Matrix& in, const DepthwiseConvolution& op, const Matrix& out,
              Parallel& parallel) {
  parallel.For((out.rows + kRowsPerPart - 1) / kRowsPerPart, [&](int part) {
    for (int row = part * kRowsPerPart; row < std::min(out.rows, (part + 1) * kRowsPerPart);
         ++row) {
      ConvolveRow(in, op, op.sources.subspan(size_t{1} * row * op.taps, op.taps), Row(out, row));
    }
  });
}

HWY_INLINE Vector Tanh(Vector x) {
  return hn::Sub(TimesSigmoid(hn::Set(Floats(), 2), hn::Add(x, x)), hn::Set(Floats(), 1));
}

HWY_FLATTEN void Lstm(const Matrix& gates, const Matrix& cells, const Matrix& out) {
  const size_t size = out.width;
  for (int row = 0; row < out.rows; ++row) {
    const float* const sums = Row(gates, row).data();
    float* const cell = Row(cells, row).data();
    float* const hidden = Row(out, row).data();
    ForEachPiece(size, [=](auto piece) HWY_ATTR {
      const Vector next = hn::Add(TimesSigmoid(Tanh(piece.Load(sums + 2 * size)), piece.Load(sums)),
                                  TimesSigmoid(piece.Load(cell), piece.Load(sums + size)));
      piece.Store(next, cell);
      piece.Store(TimesSigmoid(Tanh(next), piece.Load(sums + 3 * size)), hidden);
    });
  }
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(Convolve);
HWY_EXPORT(Lstm);

void Convolve(const Matrix& in, const DepthwiseConvolution& op, const Matrix& out,
              Parallel& parallel) {
  HWY_DYNAMIC_DISPATCH(Convolve)(in, op, out, parallel);
}

void Lstm(const Matrix& gates, const Matrix& cells, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(Lstm)(gates, cells, out);
}

}  // namespace parley::nn::cpu
#endif

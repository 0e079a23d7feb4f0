// Vector helpers of the kernels, compiled once for each of Highway's targets.
#if defined(PARLEY_NN_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PARLEY_NN_CPU_VECTOR_MATH_INL_H
#undef PARLEY_NN_CPU_VECTOR_MATH_INL_H
#else
#define PARLEY_NN_CPU_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <span>
#include <utility>

#include "nn/cpu/cpu_buffer.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int kLanes = hn::MaxLanes(Floats());

// A whole vector of a row, or what is left at its end.
template <bool kWhole>
struct Piece {
  size_t start;
  size_t count;

  template <typename T>
  HWY_INLINE auto Load(const T* row) const {
    const hn::Rebind<T, Floats> d;
    return kWhole ? hn::LoadU(d, row + start) : hn::LoadN(d, row + start, count);
  }
  HWY_INLINE Vector LoadOr(const float* row, Vector filler) const {
    return kWhole ? Load(row) : hn::LoadNOr(filler, Floats(), row + start, count);
  }
  template <typename V, typename T>
  HWY_INLINE void Store(V values, T* row) const {
    const hn::Rebind<T, Floats> d;
    if constexpr (kWhole) {
      hn::StoreU(values, d, row + start);
    } else {
      hn::StoreN(values, d, row + start, count);
    }
  }
};

template <typename Body>
HWY_INLINE void ForEachPiece(size_t size, Body body) {
  size_t i = 0;
  for (; i + kLanes <= size; i += kLanes) body(Piece<true>{i, kLanes});
  if (i < size) body(Piece<false>{i, size - i});
}

HWY_INLINE float Mean(std::span<const float> row) {
  Vector sum = hn::Zero(Floats());
  ForEachPiece(row.size(),
               [&](auto piece) HWY_ATTR { sum = hn::Add(sum, piece.Load(row.data())); });
  return hn::ReduceSum(Floats(), sum) / static_cast<float>(row.size());
}

HWY_INLINE float MeanSquare(std::span<const float> row, float centre = 0) {
  const Vector middle = hn::Set(Floats(), centre);
  Vector squares = hn::Zero(Floats());
  ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
    const Vector x = hn::Sub(piece.LoadOr(row.data(), middle), middle);
    squares = hn::MulAdd(x, x, squares);
  });
  return hn::ReduceSum(Floats(), squares) / static_cast<float>(row.size());
}

// `out` may be the row itself.
HWY_INLINE void ApplyNorm(std::span<const float> row, const Norm& norm, float* out) {
  const float* const weights = Data(norm.weights);
  const float* const bias = Data(norm.bias);
  const float centre = bias == nullptr ? 0 : Mean(row);
  const Vector middle = hn::Set(Floats(), centre);
  const Vector factor = hn::Set(Floats(), 1 / std::sqrt(MeanSquare(row, centre) + norm.epsilon));
  ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
    const Vector x =
        hn::Mul(hn::Mul(hn::Sub(piece.Load(row.data()), middle), factor), piece.Load(weights));
    piece.Store(bias == nullptr ? x : hn::Add(x, piece.Load(bias)), out);
  });
}

// e^x to 3e-6 of its value, for x clamped to ±60, which keeps clear of infinities and denormals.
HWY_INLINE Vector QuickExp(Vector x) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const Vector twos =
      hn::Mul(hn::Clamp(x, hn::Set(d, -60), hn::Set(d, 60)), hn::Set(d, 1.44269504F));
  const auto whole = hn::NearestInt(twos);
  const Vector rest = hn::Sub(twos, hn::ConvertTo(d, whole));
  // The Taylor series of 2^rest.
  Vector sum = hn::Set(d, 1.54035304e-4F);
  sum = hn::MulAdd(sum, rest, hn::Set(d, 1.33335581e-3F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 9.61812911e-3F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 5.55041087e-2F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 0.240226507F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 0.693147181F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 1));
  return hn::BitCast(d, hn::Add(hn::BitCast(di, sum), hn::ShiftLeft<23>(whole)));
}

// numerator / (1 + e^-x), which is the sigmoid for a numerator of 1 and SiLU for one of x.
HWY_INLINE Vector TimesSigmoid(Vector numerator, Vector x) {
  return hn::Div(numerator, hn::Add(hn::Set(Floats(), 1), QuickExp(hn::Neg(x))));
}

// Calls body(std::integral_constant<int, count>()), for a count from 1 to kMost.
template <int kMost, typename Body>
HWY_INLINE void WithCount(int count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) {
      WithCount<kMost - 1>(count, body);
      return;
    }
  }
  body(std::integral_constant<int, kMost>());
}

}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Vector helpers of the kernels, compiled once for each of Highway's targets.
#if defined(PARLEY_NN_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PARLEY_NN_CPU_VECTOR_MATH_INL_H
#undef PARLEY_NN_CPU_VECTOR_MATH_INL_H
#else
#define PARLEY_NN_CPU_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstring>
#include <numbers>
#include <span>
#include <utility>

#include "nn/cpu/cpu_buffer.h"
#include "nn/cpu/matmul.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Ints = hn::RebindToSigned<Floats>;
using Shorts = hn::Repartition<int16_t, Floats>;
using IntVector = hn::Vec<Ints>;
inline constexpr int kLanes = hn::MaxLanes(Floats());
inline constexpr size_t kLineBytes = 64;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
inline constexpr bool kMayHaveVnni = true;
inline bool HasVnni() {
  static const bool has_vnni =
      HasExactInt8Sums() &&
      (kLanes == 16 ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni"));
  return has_vnni;
}
#else
inline constexpr bool kMayHaveVnni = false;
inline bool HasVnni() { return false; }
#endif

HWY_INLINE IntVector Broadcast32(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(Ints(), word);
}

// Stops the compiler from regrouping integer sums, which would spill every product.
HWY_INLINE void KeepInRegister([[maybe_unused]] IntVector& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(sum.raw));
#endif
}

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

// Added to a small number, it leaves the nearest integer in the low bits. hn::NearestInt spends two
// more instructions on overflow.
inline constexpr float kRounder = 0x1.8p23F;

// For products within ±2^22.
template <typename V>
HWY_INLINE auto RoundProduct(V x, V factor) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const V rounder = hn::Set(d, kRounder);
  return hn::Sub(hn::BitCast(di, hn::MulAdd(x, factor, rounder)), hn::BitCast(di, rounder));
}

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
// Powers of two within this keep clear of infinities and denormals.
inline constexpr float kMaxExponent = 86;

// 2^x to 3e-7 of its value, for x within ±kMaxExponent.
HWY_INLINE Vector QuickExp2(Vector x) {
  const Floats d;
  const Vector whole = hn::Add(x, hn::Set(d, kRounder));
  const Vector rest = hn::Sub(x, hn::Sub(whole, hn::Set(d, kRounder)));
  // The minimax polynomial of 2^rest.
  Vector sum = hn::Set(d, 0.00132647352F);
  sum = hn::MulAdd(sum, rest, hn::Set(d, 0.00967151753F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 0.0555073377F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 0.24022242F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 0.693146978F));
  sum = hn::MulAdd(sum, rest, hn::Set(d, 1));
  return hn::BitCast(
      d, hn::Add(hn::BitCast(Ints(), sum), hn::ShiftLeft<23>(hn::BitCast(Ints(), whole))));
}

HWY_INLINE Vector QuickExp(Vector x) {
  const Floats d;
  return QuickExp2(hn::Clamp(hn::Mul(x, hn::Set(d, kLog2E)), hn::Set(d, -kMaxExponent),
                             hn::Set(d, kMaxExponent)));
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

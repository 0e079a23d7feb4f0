#include "transformer/logit_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "transformer/logit_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace parley::transformer::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 32>;  // so that one word of a mask covers a vector
using Vector = hn::Vec<Floats>;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

// Writes body(start, vector) to `out`. Lanes past the end hold minus infinity.
template <typename Body>
HWY_INLINE void Transform(std::span<const float> values, float* out, Body body) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes) {
    hn::StoreU(body(i, hn::LoadU(d, &values[i])), d, out + i);
  }
  if (const size_t rest = values.size() - i; rest > 0) {
    hn::StoreN(body(i, hn::LoadNOr(hn::Set(d, kMinusInfinity), d, &values[i], rest)), d, out + i,
               rest);
  }
}

float CleanAndMax(std::span<float> values) {
  const Floats d;
  Vector max = hn::Set(d, kMinusInfinity);
  Transform(values, values.data(), [&](size_t, Vector x) HWY_ATTR {
    x = hn::IfThenElse(hn::IsNaN(x), hn::Set(d, kMinusInfinity), hn::Min(x, hn::Set(d, 1e30F)));
    max = hn::Max(max, x);
    return x;
  });
  return hn::ReduceMax(d, max);
}

size_t IndexOf(std::span<const float> values, float value) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  while (i + lanes <= values.size() &&
         hn::AllFalse(d, hn::Eq(hn::LoadU(d, &values[i]), hn::Set(d, value)))) {
    i += lanes;
  }
  while (i < values.size() && values[i] != value) ++i;
  return i;
}

void ApplyMask(std::span<const uint32_t> mask, std::span<float> values) {
  const Floats d;
  const hn::RebindToUnsigned<Floats> words;
  const auto lane_bits = hn::Shl(hn::Set(words, 1), hn::Iota(words, 0));
  Transform(values, values.data(), [&](size_t start, Vector x) HWY_ATTR {
    const auto allowed = hn::TestBit(hn::Set(words, mask[start / 32] >> (start % 32)), lane_bits);
    return hn::IfThenElse(hn::RebindMask(d, allowed), x, hn::Set(d, kMinusInfinity));
  });
}

float Exponentiate(std::span<const float> values, float max, float scale, float* out) {
  const Floats d;
  // Lower exponents would give denormals, which are slow.
  const Vector lowest = hn::Set(d, -80.0F);
  Vector sum = hn::Zero(d);
  Transform(values, out, [&](size_t, Vector x) HWY_ATTR {
    x = hn::Mul(hn::Sub(x, hn::Set(d, max)), hn::Set(d, scale));
    x = hn::IfThenElseZero(hn::Gt(x, lowest), hn::Exp(d, hn::Max(x, lowest)));
    sum = hn::Add(sum, x);
    return x;
  });
  return hn::ReduceSum(d, sum);
}

void CollectFrom(std::span<const float> values, float threshold, std::vector<TokenValue>& out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  out.clear();
  for (size_t start = 0; start < values.size(); start += lanes) {
    const size_t end = HWY_MIN(start + lanes, values.size());
    if (end - start == lanes &&
        hn::AllFalse(d, hn::Ge(hn::LoadU(d, &values[start]), hn::Set(d, threshold)))) {
      continue;
    }
    for (size_t i = start; i < end; ++i) {
      if (values[i] >= threshold) out.push_back({values[i], static_cast<int32_t>(i)});
    }
  }
}

}  // namespace
}  // namespace parley::transformer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::transformer {

HWY_EXPORT(CleanAndMax);
HWY_EXPORT(IndexOf);
HWY_EXPORT(ApplyMask);
HWY_EXPORT(Exponentiate);
HWY_EXPORT(CollectFrom);

float CleanAndMax(std::span<float> values) { return HWY_DYNAMIC_DISPATCH(CleanAndMax)(values); }

size_t IndexOf(std::span<const float> values, float value) {
  return HWY_DYNAMIC_DISPATCH(IndexOf)(values, value);
}

void ApplyMask(std::span<const uint32_t> mask, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(ApplyMask)(mask, values);
}

float Exponentiate(std::span<const float> values, float max, float scale, float* out) {
  return HWY_DYNAMIC_DISPATCH(Exponentiate)(values, max, scale, out);
}

void CollectFrom(std::span<const float> values, float threshold, std::vector<TokenValue>& out) {
  HWY_DYNAMIC_DISPATCH(CollectFrom)(values, threshold, out);
}

float LogSum(std::span<float> logits) {
  const float max = CleanAndMax(logits);
  if (std::isinf(max)) return max;
  std::array<float, 2048> unused;  // NOLINT(*-member-init)
  float sum = 0;
  for (size_t i = 0; i < logits.size(); i += unused.size()) {
    const auto block = logits.subspan(i, std::min(unused.size(), logits.size() - i));
    sum += Exponentiate(block, max, 1, unused.data());
  }
  return max + std::log(sum);
}

}  // namespace parley::transformer
#endif

#include "nn/cpu/row_kernels.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/row_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>

#include "nn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

template <typename Source>
HWY_INLINE void Finish(Source source, const RowEpilogue epilogue, std::span<float> out) {
  const Floats d;
  ForEachPiece(out.size(), [&](auto piece) HWY_ATTR {
    Vector x = source(piece);
    if (epilogue.bias != nullptr) x = hn::Add(x, piece.Load(epilogue.bias));
    if (epilogue.relu) x = hn::Max(x, hn::Zero(d));
    if (epilogue.scale != nullptr) {
      x = hn::MulAdd(x, piece.Load(epilogue.scale), piece.Load(epilogue.shift));
    }
    if (epilogue.residual != nullptr) {
      x = hn::MulAdd(piece.Load(epilogue.residual), hn::Set(d, epilogue.residual_scale), x);
    }
    piece.Store(x, out.data());
  });
}

RowScale QuantizeRow(std::span<const std::span<const float>> parts, uint8_t* out) {
  const Floats d;
  Vector low = hn::Zero(d);
  Vector high = hn::Zero(d);
  for (const std::span<const float> part : parts) {
    ForEachPiece(part.size(), [&](auto piece) HWY_ATTR {
      const Vector x = piece.Load(part.data());
      low = hn::Min(low, x);
      high = hn::Max(high, x);
    });
  }
  RowScale scale{.low = hn::ReduceMin(d, low)};
  scale.step = std::max((hn::ReduceMax(d, high) - scale.low) / 255, 1e-30F);
  const Vector factor = hn::Set(d, 1 / scale.step);
  const Vector least = hn::Set(d, scale.low);
  const hn::Repartition<uint8_t, Floats> bytes;
  for (std::span<const float> part : parts) {
    const auto level = [&](Vector x) HWY_ATTR { return RoundProduct(hn::Sub(x, least), factor); };
    const auto two = [&](int i) HWY_ATTR {
      return hn::OrderedDemote2To(Shorts(), level(hn::LoadU(d, &part[i])),
                                  level(hn::LoadU(d, &part[i + kLanes])));
    };
    for (; part.size() >= 4 * kLanes; part = part.subspan(4 * kLanes), out += 4 * kLanes) {
      hn::StoreU(hn::OrderedDemote2To(bytes, two(0), two(2 * kLanes)), bytes, out);
    }
    ForEachPiece(part.size(), [&, out](auto piece) HWY_ATTR {
      piece.Store(hn::DemoteTo(hn::Rebind<uint8_t, Floats>(), level(piece.Load(part.data()))), out);
    });
    out += part.size();
  }
  return scale;
}

void FinishRow(const float* in, const RowEpilogue& epilogue, std::span<float> out) {
  Finish([in](auto piece) HWY_ATTR { return piece.Load(in); }, epilogue, out);
}

void FinishQuantizedRow(const int32_t* in, RowScale scale, const float* weight_steps,
                        const float* weight_sums, const RowEpilogue& epilogue,
                        std::span<float> out) {
  const Floats d;
  const Vector step = hn::Set(d, scale.step);
  const Vector low = hn::Set(d, scale.low);
  const auto dequantize = [=](auto piece) HWY_ATTR {
    return hn::MulAdd(hn::ConvertTo(d, piece.Load(in)), hn::Mul(step, piece.Load(weight_steps)),
                      hn::Mul(low, piece.Load(weight_sums)));
  };
  Finish(dequantize, epilogue, out);
}

void AddScaled(const float* in, float scale, std::span<float> out) {
  FinishRow(out.data(), {.residual = in, .residual_scale = scale}, out);
}

void NormalizeRms(std::span<float> row, float target_rms) {
  const Floats d;
  const Vector factor = hn::Set(d, target_rms / std::sqrt(std::max(MeanSquare(row), 0x1p-66F)));
  ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
    piece.Store(hn::Mul(piece.Load(row.data()), factor), row.data());
  });
}

void LogSoftmax(std::span<float> row) {
  const Floats d;
  const Vector lowest = hn::Set(d, -1e30F);
  Vector high = lowest;
  ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
    high = hn::Max(high, piece.LoadOr(row.data(), lowest));
  });
  high = hn::MaxOfLanes(d, high);
  Vector sum = hn::Zero(d);
  ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
    sum = hn::Add(sum, hn::Exp(d, hn::Sub(piece.LoadOr(row.data(), lowest), high)));
  });
  const Vector total = hn::Add(high, hn::Set(d, std::log(hn::ReduceSum(d, sum))));
  ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
    piece.Store(hn::Sub(piece.Load(row.data()), total), row.data());
  });
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(QuantizeRow);
HWY_EXPORT(FinishRow);
HWY_EXPORT(FinishQuantizedRow);
HWY_EXPORT(AddScaled);
HWY_EXPORT(NormalizeRms);
HWY_EXPORT(LogSoftmax);

RowScale QuantizeRow(std::span<const std::span<const float>> parts, uint8_t* out) {
  return HWY_DYNAMIC_DISPATCH(QuantizeRow)(parts, out);
}

void FinishRow(const float* in, const RowEpilogue& epilogue, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(FinishRow)(in, epilogue, out);
}

void FinishQuantizedRow(const int32_t* in, RowScale scale, const float* weight_steps,
                        const float* weight_sums, const RowEpilogue& epilogue,
                        std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(FinishQuantizedRow)(in, scale, weight_steps, weight_sums, epilogue, out);
}

void AddScaled(const float* in, float scale, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(AddScaled)(in, scale, out);
}

void NormalizeRms(std::span<float> row, float target_rms) {
  HWY_DYNAMIC_DISPATCH(NormalizeRms)(row, target_rms);
}

void LogSoftmax(std::span<float> row) { HWY_DYNAMIC_DISPATCH(LogSoftmax)(row); }

}  // namespace parley::nn::cpu
#endif

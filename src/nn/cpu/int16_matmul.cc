#include "nn/cpu/int16_matmul.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/int16_matmul.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRun = Int16MatMul::kRun;
constexpr int kPanelVectors = 4;
constexpr int kPanel = kPanelVectors * kLanes;
// The weights of this many inputs stay in the first cache for all rows.
constexpr int kBlockInputs = 8192 / kPanel;

int PanelOutputs() { return kPanel; }

HWY_INLINE void AddRun(const uint8_t* in, const int8_t* weights, IntVector (&sums)[kPanelVectors]) {
  const hn::Repartition<uint8_t, Ints> bytes;
  const hn::RebindToSigned<decltype(bytes)> levels;
#pragma GCC unroll 16
  for (int v = 0; v < kPanelVectors; ++v) {
    auto pairs = hn::Zero(Shorts());
#pragma GCC unroll 16
    for (int i = 0; i < kRun; i += 4) {
      const auto four = hn::BitCast(bytes, Broadcast32(in + i));
      const auto own = hn::Load(levels, weights + i * kPanel + 4 * v * kLanes);
      pairs = hn::Add(pairs, hn::SatWidenMulPairwiseAdd(Shorts(), four, own));
    }
    sums[v] = hn::Add(sums[v], hn::WidenMulPairwiseAdd(Ints(), pairs, hn::Set(Shorts(), 1)));
    KeepInRegister(sums[v]);
  }
}

// One panel of outputs, of which `width` exist.
template <bool kWhole>
HWY_NOINLINE void MultiplyPanel(const Int16MatMul::Packed& packed, const int8_t* weights, int width,
                                const uint8_t* in, int rows, int32_t* out) {
  const auto piece = [width](int v) {
    return Piece<kWhole>{size_t{kLanes} * v, static_cast<size_t>(std::max(0, width - v * kLanes))};
  };
  const int inputs = packed.inputs;
  const int outputs = packed.outputs;
  for (int first = 0; first < inputs; first += kBlockInputs) {
    const int end = std::min(inputs, first + kBlockInputs);
    for (int row = 0; row < rows; ++row) {
      int32_t* const own = out + row * outputs;
      IntVector sums[kPanelVectors];
#pragma GCC unroll 16
      for (int v = 0; v < kPanelVectors; ++v) {
        sums[v] = first == 0 ? hn::Zero(Ints()) : piece(v).Load(own);
      }
      // Each row fetches a line of each run of the next block.
      const int8_t* const ahead =
          weights + (end - first) * kPanel + row * kLineBytes % (kRun * kPanel);
      for (int i = first; i < end; i += kRun) {
        __builtin_prefetch(ahead + i * kPanel, 0, 2);
        AddRun(in + row * inputs + i, weights + i * kPanel, sums);
      }
#pragma GCC unroll 16
      for (int v = 0; v < kPanelVectors; ++v) piece(v).Store(sums[v], own);
    }
  }
}

void Multiply(const Int16MatMul::Packed& packed, const uint8_t* in, int rows, int32_t* out) {
  const size_t inputs = hwy::RoundUpTo(packed.inputs, kRun);
  for (int first = 0; first < packed.outputs; first += kPanel) {
    const int width = std::min(kPanel, packed.outputs - first);
    const auto multiply = width == kPanel ? MultiplyPanel<true> : MultiplyPanel<false>;
    multiply(packed, &packed.levels[first * inputs], width, in, rows, out + first);
  }
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(PanelOutputs);
HWY_EXPORT(Multiply);

// A lane sums eight products with inputs of up to 255, so its positive levels may add up to 128, as
// may its negative ones. Rounding can add a half to each.
float Int16MatMul::LargestFactor(std::span<const float> weights) {
  float largest = 1e-30F;
  for (size_t first = 0; first < weights.size(); first += kRun) {
    std::array<float, 2> positive{};
    std::array<float, 2> negative{};
    for (size_t i = first; i < std::min(weights.size(), first + kRun); ++i) {
      positive[i / 2 % 2] += (std::abs(weights[i]) + weights[i]) / 2;
      negative[i / 2 % 2] += (std::abs(weights[i]) - weights[i]) / 2;
    }
    largest = std::max({largest, positive[0], positive[1], negative[0], negative[1]});
  }
  return 124 / largest;
}

Int16MatMul::Int16MatMul(std::span<const int8_t> levels, int outputs)
    : packed_{outputs, static_cast<int>(levels.size() / outputs)} {
  const size_t panel = HWY_DYNAMIC_DISPATCH(PanelOutputs)();
  const size_t inputs = hwy::RoundUpTo(packed_.inputs, kRun);
  packed_.levels.resize(hwy::RoundUpTo(outputs, panel) * inputs);
  auto level = levels.begin();
  for (int output = 0; output < outputs; ++output) {
    int8_t* const own = &packed_.levels[output / panel * panel * inputs + output % panel * 4];
    for (int i = 0; i < packed_.inputs; ++i) own[i / 4 * 4 * panel + i % 4] = *level++;
  }
}

void Int16MatMul::Run(const uint8_t* in, int rows, int32_t* out) const {
  HWY_DYNAMIC_DISPATCH(Multiply)(packed_, in, rows, out);
}

}  // namespace parley::nn::cpu
#endif

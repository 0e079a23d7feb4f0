// One tile of weights times a band of up to six rows, compiled once for each of Highway's targets.
//
// A band's inputs lie as [group][row]. Six rows of two vectors, summed both as integers within a
// group and as floats over the groups, are what AVX-512's registers hold.
#if defined(PARLEY_NN_CPU_TILE_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PARLEY_NN_CPU_TILE_KERNELS_INL_H
#undef PARLEY_NN_CPU_TILE_KERNELS_INL_H
#else
#define PARLEY_NN_CPU_TILE_KERNELS_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "nn/cpu/vector_math-inl.h"
#include "nn/tiled_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {

using Bytes = hn::Repartition<uint8_t, Floats>;
using ByteVector = hn::Vec<Bytes>;

inline constexpr int kBandRows = 6;
// The prefetch distance when a tile has a single band. The hardware prefetcher stops at each memory
// page, and while the next op is prepared.
inline constexpr size_t kStreamAheadBytes = 8192;

HWY_INLINE void StreamAhead(const void* read, int lines) {
  for (int i = 0; i < lines; ++i) {
    __builtin_prefetch(static_cast<const std::byte*>(read) + kStreamAheadBytes + i * kLineBytes);
  }
}

// Prefetches a few cache lines of the next tile with each group of this one.
struct Prefetch {
  const std::byte* next = nullptr;
  int lines = 0;

  HWY_INLINE void Step() {
    for (int i = 0; i < lines; ++i, next += kLineBytes) __builtin_prefetch(next, 0, 2);
  }
};

// Activations get a scale for each run of this many: their outliers need more than weights do.
inline constexpr int kShortRun = 32;

// Adds four products of unsigned weights and signed inputs to each lane. Without VNNI, a lane is
// two 16-bit sums, and with 8-bit weights a run's quads alternate between two accumulator chains.
// The sums are exact because the inputs' scale leaves headroom, which costs a run with an outlier
// no precision, and a flat run one bit.
template <int kWeightBits>
struct Int16Dot {
  static constexpr int kRun = kShortRun;
  static constexpr int kChains = kWeightBits - 6;
  static constexpr uint8_t kOffset = 1 << (kWeightBits - 1);

  // The magnitude that is quantized to 127. A pair of products then cannot saturate, and those of a
  // sum fit 16 bits once the offset has wrapped around.
  static HWY_INLINE float Range(const float* run) {
    const hn::CappedTag<float, 4 * kChains> d;
    auto range = hn::Zero(d);
#pragma GCC unroll 16
    for (size_t first = 0; first < 4 * kChains; first += hn::MaxLanes(d)) {
      auto sizes = hn::Zero(d);
#pragma GCC unroll 16
      for (size_t i = first; i < kRun; i += 4 * kChains) {
        const auto size = hn::Abs(hn::LoadU(d, run + i));
        range = hn::Max(range, kChains == 1 ? size : hn::Add(size, hn::Reverse2(d, size)));
        sizes = hn::Add(sizes, size);
      }
      sizes = hn::Add(sizes, hn::Reverse2(d, sizes));
      range = hn::Max(range, hn::Mul(sizes, hn::Set(d, 0.25F * kChains)));
    }
    return hn::ReduceMax(d, range);
  }
  static HWY_INLINE void Offsets(const int8_t* levels, int32_t* offsets) {
    const hn::Full128<int16_t> d;
    const hn::Half<decltype(d)> half;
    const auto pairs = [&](int first) HWY_ATTR {
      return hn::SatWidenMulPairwiseAdd(d, hn::Set(hn::Full128<uint8_t>(), kOffset),
                                        hn::LoadU(hn::Full128<int8_t>(), levels + first));
    };
    const auto sums = hn::Neg(hn::Add(pairs(0), pairs(kRun / 2)));
    const auto two = hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums));
    if constexpr (kChains == 2) {
      hn::StoreU(two, half, reinterpret_cast<int16_t*>(offsets));
    } else {
      const hn::Half<decltype(half)> one;
      hn::StoreU(hn::Add(hn::LowerHalf(one, two), hn::UpperHalf(one, two)), one,
                 reinterpret_cast<int16_t*>(offsets));
    }
  }
  static HWY_INLINE void Add(ByteVector weights, IntVector inputs, IntVector& sum) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(Shorts(), weights,
                                                  hn::BitCast(hn::RebindToSigned<Bytes>(), inputs));
    sum = hn::BitCast(Ints(), hn::Add(hn::BitCast(Shorts(), sum), pairs));
    KeepInRegister(sum);
  }
  static HWY_INLINE IntVector Total(const IntVector* chains) {
    const auto widen = [&](int chain) HWY_ATTR {
      return hn::WidenMulPairwiseAdd(Ints(), hn::BitCast(Shorts(), chains[chain]),
                                     hn::Set(Shorts(), 1));
    };
    return kChains == 1 ? widen(0) : hn::Add(widen(0), widen(kChains - 1));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// Before AVX-512, AMD's own prefetcher reads a dense stream a third faster when it gets no help.
inline bool PrefetchesBestAlone() { return kLanes == 8 && __builtin_cpu_is("amd"); }

// Int16Dot's job in one instruction, with 32-bit sums. Highway offers it only together with
// extensions that many processors with VNNI lack, so it is inline assembly.
template <int kInputs>
struct VnniDot {
  static constexpr int kRun = kInputs;
  static constexpr int kChains = 1;
  static constexpr uint8_t kOffset = 128;

  static HWY_INLINE float Range(const float* run) {
    Vector range = hn::Zero(Floats());
    for (int i = 0; i < kRun; i += kLanes) {
      range = hn::Max(range, hn::Abs(hn::LoadU(Floats(), run + i)));
    }
    return hn::ReduceMax(Floats(), range);
  }
  static HWY_INLINE void Offsets(const int8_t* levels, int32_t* offsets) {
    const hn::Full256<int32_t> d;
    auto sums = hn::Zero(d);
    for (int i = 0; i < kRun; i += kShortRun) {
      sums = hn::Add(sums, hn::SumsOf2(hn::SatWidenMulPairwiseAdd(
                               hn::Full256<int16_t>(), hn::Set(hn::Full256<uint8_t>(), 128),
                               hn::LoadU(hn::Full256<int8_t>(), levels + i))));
    }
    offsets[0] = -hn::ReduceSum(d, sums);
  }
  static HWY_INLINE IntVector Total(const IntVector* chains) { return chains[0]; }
  static HWY_INLINE void Add(ByteVector weights, IntVector inputs, IntVector& sum) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(weights.raw), "x"(inputs.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(inputs.raw));
#endif
  }
};
#else
inline bool PrefetchesBestAlone() { return false; }
template <int>
using VnniDot = Int16Dot<8>;
#endif

// The rows, and the vectors of outputs, that one pass over a tile takes.
struct PassShape {
  int rows;
  int vectors;
};

template <typename Dot>
struct InputRun {
  std::array<int8_t, Dot::kRun> levels;
  float scale;
  std::array<int32_t, Dot::kChains> offsets;  // undo the offset that each weight carries
};

// Without kNibbles, it reads int4 tiles as Unpack writes them.
template <TileFormat kFormat, typename Dot, bool kNibbles = kFormat == TileFormat::kInt4>
struct QuantizedKernel {
  static constexpr int kGroup = GroupSize(kFormat);
  static constexpr int kRun = Dot::kRun;
  static constexpr int kQuadBytes = 4 * kTileOutputs;
  static constexpr int kQuadsInByte = kNibbles ? 2 : 1;
  static constexpr size_t kLevelBytes = size_t{kGroup} * kTileOutputs / kQuadsInByte;
  static constexpr size_t kScaleBytes = BlockBytes(kFormat) - LevelBytes(kFormat);
  static constexpr size_t kBlockBytes = kLevelBytes + kScaleBytes;

  using Input = std::array<InputRun<Dot>, kGroup / kRun>;
  using Unpacked = QuantizedKernel<kFormat, Dot, false>;

  // In 16 registers, half a band of two vectors needs fewer loads than a whole band of one.
  static constexpr PassShape PassFor(int rows) {
    if (kLanes == 16) return {rows, 2};
    if (rows > 3 && rows % 2 == 0) rows /= 2;
    return {rows, rows == 1 ? 4 : rows <= 3 ? 2 : 1};
  }
  static bool StreamsAhead() { return !PrefetchesBestAlone(); }

  // Quantizes one group. Each stage has a long latency, so the runs are interleaved.
  static HWY_INLINE void Prepare(const float* values, Input& input) {
    std::array<float, kGroup / kRun> ranges;  // NOLINT(*-member-init)
#pragma GCC unroll 16
    for (size_t i = 0; i < input.size(); ++i) ranges[i] = Dot::Range(values + i * kRun) + 1e-20F;
#pragma GCC unroll 16
    for (size_t i = 0; i < input.size(); ++i) {
      Round(values + i * kRun, 127 / ranges[i], input[i].levels.data());
      input[i].scale = ranges[i] * (1.0F / 127);
      Dot::Offsets(input[i].levels.data(), input[i].offsets.data());
    }
  }

  static HWY_INLINE HWY_FLATTEN void Round(const float* run, float factor, int8_t* levels) {
    const hn::CappedTag<float, kRun / 4> d;
    const hn::Repartition<int16_t, decltype(d)> shorts;
    const hn::Repartition<int8_t, decltype(d)> bytes;
    constexpr int kStep = hn::MaxLanes(d);
    const auto one = [&](int i) HWY_ATTR {
      return RoundProduct(hn::LoadU(d, run + i), hn::Set(d, factor));
    };
    const auto two = [&](int i)
                         HWY_ATTR { return hn::OrderedDemote2To(shorts, one(i), one(i + kStep)); };
#pragma GCC unroll 16
    for (int i = 0; i < kRun; i += 4 * kStep) {
      hn::StoreU(hn::OrderedDemote2To(bytes, two(i), two(i + 2 * kStep)), bytes, levels + i);
    }
  }

  static HWY_INLINE ByteVector Levels(const std::byte* at, int half) {
    const ByteVector bytes = hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(at));
    if constexpr (!kNibbles) return bytes;
    alignas(16) static constexpr auto kTable = [] {
      std::array<uint8_t, 16> table{};
      for (int i = 0; i < 16; ++i) table[i] = kInt4Levels[i] + Dot::kOffset;
      return table;
    }();
    const ByteVector indices =
        half == 0 ? hn::And(bytes, hn::Set(Bytes(), 15)) : hn::ShiftRight<4>(bytes);
    return hn::TableLookupBytes(hn::LoadDup128(Bytes(), kTable.data()), indices);
  }

  static void Unpack(const std::byte* tile, int groups, std::byte* out) {
    for (int group = 0; group < groups;
         ++group, tile += kBlockBytes, out += Unpacked::kBlockBytes) {
#pragma GCC unroll 32
      for (size_t i = 0; i < Unpacked::kLevelBytes; i += 4 * kLanes) {
        const size_t quad = i / kQuadBytes;
        hn::StoreU(Levels(tile + quad / 2 * kQuadBytes + i % kQuadBytes, quad % 2), Bytes(),
                   reinterpret_cast<uint8_t*>(out + i));
      }
      std::memcpy(out + Unpacked::kLevelBytes, tile + kLevelBytes, kScaleBytes);
    }
  }

  // Adds one group's products for `kVectors` vectors of outputs, from output `first` on.
  template <bool kStreams, int kRows, int kVectors>
  static HWY_INLINE void AddBlock(const std::byte* block, int first, const Input* in,
                                  Vector (&totals)[kRows][kVectors]) {
    if constexpr (kStreams) StreamAhead(block + kLevelBytes, 1);
    Vector sums[kRows][kVectors];
    AddRun<kStreams, true>(block, first, in, 0, sums);
    for (int run = 1; run < kGroup / kRun; ++run) {
      AddRun<kStreams, false>(block, first, in, run, sums);
    }
    AddScaled(block, first, sums, totals);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void AddScaled(const std::byte* block, int first,
                                   const Vector (&sums)[kRows][kVectors],
                                   Vector (&totals)[kRows][kVectors]) {
    const auto* scales = reinterpret_cast<const hwy::bfloat16_t*>(block + kLevelBytes) + first;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const Vector scale = hn::PromoteTo(
          Floats(), hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), scales + v * kLanes));
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) totals[r][v] = hn::MulAdd(sums[r][v], scale, totals[r][v]);
    }
  }

  // Adds the products of kShortRun inputs, from `first_quad` of their run on.
  template <bool kStreams, bool kStarts, int kRows, int kVectors>
  static HWY_INLINE void AddQuads(const std::byte* levels, int first, const Input* in, int run,
                                  int first_quad,
                                  IntVector (&sums)[kRows][kVectors][Dot::kChains]) {
#pragma GCC unroll 16
    for (int step = 0; step < kShortRun / 4; ++step) {
      // Few rows read weights in memory order; many go chain by chain, to save registers.
      constexpr int kLinks = kShortRun / 4 / Dot::kChains;
      const int quad = kRows < 3 ? step : step % kLinks * Dot::kChains + step / kLinks;
      const int chain = quad % Dot::kChains;
      const std::byte* line = levels + quad / kQuadsInByte * kQuadBytes;
      if (kStreams && step % kQuadsInByte == 0) {
        StreamAhead(levels + step / kQuadsInByte * kQuadBytes, 2);
      }
      ByteVector weights[kVectors];
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        weights[v] = Levels(line + 4 * (first + v * kLanes), quad % kQuadsInByte);
      }
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        const IntVector four = Broadcast32(&in[r][run].levels[4 * (first_quad + quad)]);
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          if (kStarts && quad == chain)
            sums[r][v][chain] = hn::Set(Ints(), in[r][run].offsets[chain]);
          Dot::Add(weights[v], four, sums[r][v][chain]);
        }
      }
    }
  }

  template <bool kStreams, bool kStarts, int kRows, int kVectors>
  static HWY_INLINE void AddRun(const std::byte* block, int first, const Input* in, int run,
                                Vector (&totals)[kRows][kVectors]) {
    const Floats d;
    const std::byte* levels = block + run * kRun / 4 / kQuadsInByte * kQuadBytes;
    IntVector sums[kRows][kVectors][Dot::kChains];
    AddQuads<kStreams, true>(levels, first, in, run, 0, sums);
    for (int quad = kShortRun / 4; quad < kRun / 4; quad += kShortRun / 4) {
      AddQuads<kStreams, false>(levels + quad * kQuadBytes, first, in, run, quad, sums);
    }
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
      const Vector scale = hn::Set(d, in[r][run].scale);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        const Vector sum = hn::ConvertTo(d, Dot::Total(sums[r][v]));
        totals[r][v] = kStarts ? hn::Mul(sum, scale) : hn::MulAdd(sum, scale, totals[r][v]);
      }
    }
  }
};

struct FloatKernel {
  static constexpr int kGroup = GroupSize(TileFormat::kFp32);
  static constexpr size_t kBlockBytes = BlockBytes(TileFormat::kFp32);
  using Input = std::array<float, kGroup>;
  using Unpacked = FloatKernel;

  // Fewer than eight sums would wait for each other.
  static constexpr PassShape PassFor(int rows) { return {rows, kLanes < 16 && rows <= 2 ? 4 : 2}; }
  static bool StreamsAhead() { return true; }

  static HWY_INLINE void Prepare(const float* values, Input& input) {
    std::copy_n(values, kGroup, input.begin());
  }

  template <bool kStreams, int kRows, int kVectors>
  static HWY_INLINE void AddBlock(const std::byte* block, int first, const Input* in,
                                  Vector (&totals)[kRows][kVectors]) {
    const Floats d;
    const float* weights = reinterpret_cast<const float*>(block) + first;
    for (int i = 0; i < kGroup; ++i, weights += kTileOutputs) {
      if constexpr (kStreams) StreamAhead(weights, 2);
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          totals[r][v] =
              hn::MulAdd(hn::LoadU(d, weights + v * kLanes), hn::Set(d, in[r][i]), totals[r][v]);
        }
      }
    }
  }
};

// Calls body(kernel) with the fastest kernel that this processor has for the format.
template <TileFormat kFormat, typename Body>
void WithQuantizedKernel(const Body& body) {
  if constexpr (kMayHaveVnni) {
    if (HasVnni()) {
      constexpr int kRun = kFormat == TileFormat::kCoarseInt8 ? GroupSize(kFormat) : kShortRun;
      body(QuantizedKernel<kFormat, VnniDot<kRun>>());
      return;
    }
  }
  body(QuantizedKernel<kFormat, Int16Dot<kFormat == TileFormat::kInt4 ? 7 : 8>>());
}

// `sums` is [row][output], with rows `stride` apart. kStreams is for a tile's only band.
template <typename Kernel, int kRows, bool kStreams>
HWY_NOINLINE void MultiplyBand(const std::byte* tile, const typename Kernel::Input* band,
                               int groups, Prefetch ahead, float* sums,
                               size_t stride = kTileOutputs) {
  constexpr int kPassRows = Kernel::PassFor(kRows).rows;
  constexpr int kVectors = Kernel::PassFor(kRows).vectors;
  for (int first = 0; first < kTileOutputs; first += kVectors * kLanes) {
    for (int row = 0; row < kRows; row += kPassRows, ahead.lines = 0) {
      Vector totals[kPassRows][kVectors];
#pragma GCC unroll 16
      for (int i = 0; i < kPassRows * kVectors; ++i)
        totals[i / kVectors][i % kVectors] = hn::Zero(Floats());
      for (int group = 0; group < groups; ++group) {
        if constexpr (!kStreams) ahead.Step();
        Kernel::template AddBlock<kStreams>(tile + group * Kernel::kBlockBytes, first,
                                            band + group * kRows + row, totals);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kPassRows * kVectors; ++i) {
        hn::Store(totals[i / kVectors][i % kVectors], Floats(),
                  sums + (row + i / kVectors) * stride + first + i % kVectors * kLanes);
      }
    }
  }
}

inline constexpr int kMaxStreams = 4;

// MultiplyBand for quantized tiles that lie `step` bytes apart. They take turns after each run, so
// the hardware prefetches them all at once. `sums` is [tile][kBandRows][output].
template <typename Kernel, int kRows>
HWY_NOINLINE void MultiplyTiles(const std::byte* blocks, size_t step, int tiles,
                                const typename Kernel::Input* band, int groups, float* sums) {
  constexpr PassShape kPass = Kernel::PassFor(kRows);
  constexpr int kAcross = kTileOutputs / (kPass.vectors * kLanes);
  constexpr int kPasses = kAcross * kRows / kPass.rows;
  constexpr int kRuns = Kernel::kGroup / Kernel::kRun;
  const auto first_of = [](int pass) { return pass % kAcross * kPass.vectors * kLanes; };
  const auto row_of = [](int pass) { return pass / kAcross * kPass.rows; };
  Vector parts[kMaxStreams][kPasses][kPass.rows][kPass.vectors];
  Vector totals[kMaxStreams][kPasses][kPass.rows][kPass.vectors] = {};
  const auto add_run = [&]<bool kStarts>(int run) HWY_ATTR {
    for (int tile = 0; tile < tiles; ++tile) {
      for (int pass = 0; pass < kPasses; ++pass) {
        const std::byte* block = blocks + tile * step;
        const auto* in = band + row_of(pass);
        if constexpr (kRuns == 1) {
          Kernel::template AddBlock<false>(block, first_of(pass), in, totals[tile][pass]);
        } else {
          Kernel::template AddRun<false, kStarts>(block, first_of(pass), in, run,
                                                  parts[tile][pass]);
          if (run == kRuns - 1)
            Kernel::AddScaled(block, first_of(pass), parts[tile][pass], totals[tile][pass]);
        }
      }
    }
  };
  for (int group = 0; group < groups; ++group, blocks += Kernel::kBlockBytes, band += kRows) {
    add_run.template operator()<true>(0);
    for (int run = 1; run < kRuns; ++run) add_run.template operator()<false>(run);
  }
  for (int tile = 0; tile < tiles; ++tile, sums += kBandRows * kTileOutputs) {
    for (int pass = 0; pass < kPasses; ++pass) {
      for (int row = 0; row < kPass.rows; ++row) {
        std::memcpy(sums + (row_of(pass) + row) * kTileOutputs + first_of(pass),
                    totals[tile][pass][row], sizeof(totals[0][0][0]));
      }
    }
  }
}

}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

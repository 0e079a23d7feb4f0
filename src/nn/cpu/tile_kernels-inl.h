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

#include "nn/cpu/matmul.h"
#include "nn/cpu/vector_math-inl.h"
#include "nn/tiled_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {

using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Repartition<uint8_t, Floats>;
using Shorts = hn::Repartition<int16_t, Floats>;
using IntVector = hn::Vec<Ints>;
using ByteVector = hn::Vec<Bytes>;

inline constexpr int kBandRows = 6;
inline constexpr size_t kLineBytes = 64;
// How far a lone band fetches ahead of what it reads. The processor's own prefetcher stops at each
// page, and while the next op is prepared.
inline constexpr size_t kStreamAheadBytes = 8192;

HWY_INLINE void StreamAhead(const void* read, int lines) {
  for (int i = 0; i < lines; ++i) {
    __builtin_prefetch(static_cast<const std::byte*>(read) + kStreamAheadBytes + i * kLineBytes);
  }
}

// What a band fetches of the next tile with each group.
struct Prefetch {
  const std::byte* next = nullptr;
  int lines = 0;

  HWY_INLINE void Step() {
    for (int i = 0; i < lines; ++i, next += kLineBytes) __builtin_prefetch(next, 0, 2);
  }
};

HWY_INLINE IntVector Broadcast32(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(Ints(), word);
}

// Four products of unsigned weights and signed inputs for each lane, with 16-bit multiplications.
// The 8-bit instruction of AVX2 would saturate.
struct WideDot {
  using Level = int16_t;  // in the order 0, 2, 1, 3 within each four
  struct Weights {
    hn::Vec<Shorts> even, odd;
  };

  static HWY_INLINE void Store(IntVector levels, Level* out) {
    const hn::Rebind<Level, Floats> d;
    hn::StoreU(hn::DemoteTo(d, hn::Per4LaneBlockShuffle<3, 1, 2, 0>(levels)), d, out);
  }
  static HWY_INLINE Weights Take(ByteVector bytes) {
    const auto pairs = hn::BitCast(hn::RebindToUnsigned<Shorts>(), bytes);
    return {hn::And(hn::BitCast(Shorts(), pairs), hn::Set(Shorts(), 0xFF)),
            hn::BitCast(Shorts(), hn::ShiftRight<8>(pairs))};
  }
  static HWY_INLINE Weights Spread(const Level* four) {
    return {hn::BitCast(Shorts(), Broadcast32(four)), hn::BitCast(Shorts(), Broadcast32(four + 2))};
  }
  static HWY_INLINE void Add(const Weights& weights, const Weights& inputs, IntVector& sum) {
    sum = hn::Add(sum, hn::Add(hn::WidenMulPairwiseAdd(Ints(), weights.even, inputs.even),
                               hn::WidenMulPairwiseAdd(Ints(), weights.odd, inputs.odd)));
    // Stops the compiler from regrouping the sums, which would spill every product.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
    asm("" : "+v"(sum.raw));
#endif
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
inline constexpr bool kMayHaveVnni = true;

inline bool HasVnni() {
  return kLanes == 16 ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni");
}

// The same in one instruction. Highway offers it only together with extensions that many
// processors with VNNI lack, so it is written out.
struct VnniDot {
  using Level = int8_t;
  using Weights = ByteVector;

  static HWY_INLINE void Store(IntVector levels, Level* out) {
    const hn::Rebind<Level, Floats> d;
    hn::StoreU(hn::DemoteTo(d, levels), d, out);
  }
  static HWY_INLINE Weights Take(ByteVector bytes) { return bytes; }
  static HWY_INLINE IntVector Spread(const Level* four) { return Broadcast32(four); }
  static HWY_INLINE void Add(Weights weights, IntVector inputs, IntVector& sum) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(weights.raw), "x"(inputs.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(inputs.raw));
#endif
  }
};
#else
inline constexpr bool kMayHaveVnni = false;
inline bool HasVnni() { return false; }
using VnniDot = WideDot;
#endif

// How many vectors of outputs a pass over a tile takes.
constexpr int VectorsFor(int rows) { return kLanes == 16 ? 2 : rows == 1 ? 4 : rows <= 3 ? 2 : 1; }

template <TileFormat kFormat, typename Dot>
struct QuantizedKernel {
  static constexpr int kGroup = GroupSize(kFormat);
  static constexpr size_t kBlockBytes = BlockBytes(kFormat);
  static constexpr int kQuadBytes = 4 * kTileOutputs;
  static constexpr int kQuadsInByte = kFormat == TileFormat::kInt4 ? 2 : 1;

  // Inputs have outliers, so they get a scale more often than 8-bit weights do.
  static constexpr int kRun = 32;

  struct Run {
    std::array<typename Dot::Level, kRun> levels;
    float scale;
    int32_t offset;  // undoes the 128 that each weight carries
  };
  using Input = std::array<Run, kGroup / kRun>;

  static HWY_INLINE void Prepare(const float* values, Input& input) {
    for (size_t i = 0; i < input.size(); ++i) Quantize(values + i * kRun, input[i]);
  }

  static HWY_INLINE void Quantize(const float* values, Run& input) {
    const Floats d;
    Vector largest = hn::Set(d, 1e-20F);
    for (int i = 0; i < kRun; i += kLanes) {
      largest = hn::Max(largest, hn::Abs(hn::LoadU(d, values + i)));
    }
    const float top = hn::ReduceMax(d, largest);
    const Vector factor = hn::Set(d, 127 / top);
    IntVector sum = hn::Zero(Ints());
    for (int i = 0; i < kRun; i += kLanes) {
      const IntVector levels = hn::NearestInt(hn::Mul(hn::LoadU(d, values + i), factor));
      sum = hn::Add(sum, levels);
      Dot::Store(levels, &input.levels[i]);
    }
    input.scale = top * (1.0F / 127);
    input.offset = hn::ReduceSum(Ints(), hn::Mul(sum, hn::Set(Ints(), -128)));
  }

  static HWY_INLINE ByteVector Levels(const std::byte* at, int half) {
    const ByteVector bytes = hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(at));
    if constexpr (kFormat == TileFormat::kInt8) return bytes;
    alignas(16) static constexpr auto kTable = [] {
      std::array<uint8_t, 16> table{};
      for (int i = 0; i < 16; ++i) table[i] = kInt4Levels[i] + 128;
      return table;
    }();
    const ByteVector indices =
        half == 0 ? hn::And(bytes, hn::Set(Bytes(), 15)) : hn::ShiftRight<4>(bytes);
    return hn::TableLookupBytes(hn::LoadDup128(Bytes(), kTable.data()), indices);
  }

  // Adds one group's products for `kVectors` vectors of outputs, from output `first` on.
  template <bool kStreams, int kRows, int kVectors>
  static HWY_INLINE void AddBlock(const std::byte* block, int first, const Input* in,
                                  Vector (&totals)[kRows][kVectors]) {
    if constexpr (kStreams) StreamAhead(block + LevelBytes(kFormat), 1);
#pragma GCC unroll 16
    for (int run = 0; run < kGroup / kRun; ++run) AddRun<kStreams>(block, first, in, run, totals);
  }

  template <bool kStreams, int kRows, int kVectors>
  static HWY_INLINE void AddRun(const std::byte* block, int first, const Input* in, int run,
                                Vector (&totals)[kRows][kVectors]) {
    const Floats d;
    IntVector dots[kRows][kVectors];
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
      for (IntVector& dot : dots[r]) dot = hn::Set(Ints(), in[r][run].offset);
    }
#pragma GCC unroll 16
    for (int quad = 0; quad < kRun / 4; ++quad) {
      const std::byte* line = block + (run * kRun / 4 + quad) / kQuadsInByte * kQuadBytes;
      if (kStreams && quad % kQuadsInByte == 0) StreamAhead(line, 2);
      typename Dot::Weights weights[kVectors];
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        weights[v] = Dot::Take(Levels(line + 4 * (first + v * kLanes), quad % kQuadsInByte));
      }
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        const auto four = Dot::Spread(&in[r][run].levels[4 * quad]);
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) Dot::Add(weights[v], four, dots[r][v]);
      }
    }
    const auto* scales = reinterpret_cast<const hwy::bfloat16_t*>(block + LevelBytes(kFormat));
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const Vector scale = hn::PromoteTo(
          d, hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), scales + first + v * kLanes));
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        totals[r][v] = hn::MulAdd(hn::ConvertTo(d, dots[r][v]),
                                  hn::Mul(scale, hn::Set(d, in[r][run].scale)), totals[r][v]);
      }
    }
  }
};

struct FloatKernel {
  static constexpr int kGroup = GroupSize(TileFormat::kFp32);
  static constexpr size_t kBlockBytes = BlockBytes(TileFormat::kFp32);
  using Input = std::array<float, kGroup>;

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
    static const bool has_vnni = HasExactInt8Sums() && HasVnni();
    if (has_vnni) {
      body(QuantizedKernel<kFormat, VnniDot>());
      return;
    }
  }
  body(QuantizedKernel<kFormat, WideDot>());
}

// `sums` is [row][output], with rows `stride` apart. A band that streams is the tile's only one.
template <typename Kernel, int kRows, bool kStreams>
HWY_NOINLINE void MultiplyBand(const std::byte* tile, const typename Kernel::Input* band,
                               int groups, Prefetch ahead, float* sums,
                               size_t stride = kTileOutputs) {
  constexpr int kVectors = VectorsFor(kRows);
  for (int first = 0; first < kTileOutputs; first += kVectors * kLanes, ahead.lines = 0) {
    Vector totals[kRows][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i)
      totals[i / kVectors][i % kVectors] = hn::Zero(Floats());
    for (int group = 0; group < groups; ++group) {
      if constexpr (!kStreams) ahead.Step();
      Kernel::template AddBlock<kStreams>(tile + group * Kernel::kBlockBytes, first,
                                          band + group * kRows, totals);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      hn::Store(totals[i / kVectors][i % kVectors], Floats(),
                sums + i / kVectors * stride + first + i % kVectors * kLanes);
    }
  }
}

}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

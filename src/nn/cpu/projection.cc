#include "nn/cpu/projection.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "nn/cpu/cpu_buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/projection.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/tile_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

// Below this, handing a part to another thread costs more than it saves.
constexpr size_t kMinPartBytes = 16 << 10;

// x times the normal CDF at x, whose tail is formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vector ExactGelu(Vector x) {
  const Floats d;
  const Vector size = hn::Abs(x);
  const Vector t =
      hn::Div(hn::Set(d, 1), hn::MulAdd(size, hn::Set(d, 0.231641888F), hn::Set(d, 1)));
  Vector tail = hn::MulAdd(t, hn::Set(d, 0.530702714F), hn::Set(d, -0.726576013F));
  tail = hn::MulAdd(tail, t, hn::Set(d, 0.710706871F));
  tail = hn::MulAdd(tail, t, hn::Set(d, -0.142248368F));
  tail = hn::MulAdd(tail, t, hn::Set(d, 0.127414796F));
  tail = hn::Mul(hn::Mul(tail, t), QuickExp(hn::Mul(hn::Mul(x, x), hn::Set(d, -0.5F))));
  return hn::NegMulAdd(size, tail, hn::ZeroIfNegative(x));
}

template <PostOp kPostOp>
HWY_INLINE Vector Activate(Vector x) {
  const Floats d;
  if constexpr (kPostOp == PostOp::kGelu) return ExactGelu(x);
  if constexpr (kPostOp == PostOp::kRelu) return hn::ZeroIfNegative(x);
  if constexpr (kPostOp == PostOp::kSigmoidGate) return TimesSigmoid(hn::Set(d, 1), x);
  if constexpr (kPostOp == PostOp::kSilu || kPostOp == PostOp::kSiluGate) return TimesSigmoid(x, x);
  // GELU's tanh form, as a sigmoid.
  const Vector slope =
      hn::MulAdd(hn::Mul(x, x), hn::Set(d, 0.0713548163F), hn::Set(d, 1.59576912F));
  return TimesSigmoid(x, hn::Mul(x, slope));
}

template <PostOp kPostOp>
HWY_FLATTEN void FinishTile(const ProjectionTask& task, int tile, int first_row, int rows,
                            const float* sums) {
  constexpr bool kGated = IsGate(kPostOp);
  constexpr int kWidth = kGated ? kTileOutputs / 2 : kTileOutputs;
  static constexpr std::array<float, kTileOutputs> kNoBias{};
  const float* bias =
      task.op.bias == nullptr ? kNoBias.data() : Data(task.op.bias) + tile * kTileOutputs;
  const size_t stride = task.out.width;
  float* const out = &Row(task.out, first_row)[tile * kWidth];
  ForEachPiece(std::min(kWidth, task.out.width - tile * kWidth), [=](auto piece) HWY_ATTR {
    for (int row = 0; row < rows; ++row) {
      const float* own = sums + row * kTileOutputs;
      Vector x = hn::Add(piece.Load(own), piece.Load(bias));
      if constexpr (kGated) {
        x = hn::Mul(Activate<kPostOp>(x),
                    hn::Add(piece.Load(own + kWidth), piece.Load(bias + kWidth)));
      } else if constexpr (kPostOp == PostOp::kAdd) {
        x = hn::Add(x, piece.Load(out + row * stride));
      } else if constexpr (kPostOp != PostOp::kStore) {
        x = Activate<kPostOp>(x);
      }
      piece.Store(x, out + row * stride);
    }
  });
}

// In the order of PostOp.
constexpr std::array kPostOps = {
    FinishTile<PostOp::kStore>,    FinishTile<PostOp::kAdd>,  FinishTile<PostOp::kSiluGate>,
    FinishTile<PostOp::kGeluGate>, FinishTile<PostOp::kGelu>, FinishTile<PostOp::kGeluTanh>,
    FinishTile<PostOp::kRelu>,     FinishTile<PostOp::kSilu>, FinishTile<PostOp::kSigmoidGate>};

// Normalizes and quantizes one band of rows.
template <typename Kernel>
void PrepareBand(const ProjectionTask& task, int band, typename Kernel::Input* inputs) {
  static thread_local std::vector<float> padded;
  const int groups = task.weights.groups();
  padded.resize(std::max<size_t>(padded.size(), groups * Kernel::kGroup));
  std::fill(padded.begin() + task.in.width, padded.begin() + groups * Kernel::kGroup, 0.0F);
  const int rows = std::min(kBandRows, task.in.rows - band * kBandRows);
  for (int row = 0; row < rows; ++row) {
    const std::span<const float> in = Row(task.in, band * kBandRows + row);
    const float* values = padded.data();
    if (const Norm& norm = task.op.norm; norm.weights != nullptr) {
      ApplyNorm(in, norm, padded.data());
    } else if (in.size() % Kernel::kGroup != 0) {
      std::ranges::copy(in, padded.begin());
    } else {
      values = in.data();
    }
    for (int group = 0; group < groups; ++group) {
      Kernel::Prepare(values + group * Kernel::kGroup, inputs[group * rows + row]);
    }
  }
}

// A tile is read from memory once, and stays in the cache for all bands. Each band fetches its
// share of the next tile meanwhile.
template <typename Kernel>
void RunTile(const ProjectionTask& task, int tile, const typename Kernel::Input* inputs) {
  const int groups = task.weights.groups();
  const int bands = (task.in.rows + kBandRows - 1) / kBandRows;
  const size_t bytes = groups * Kernel::kBlockBytes;
  const std::byte* weights = task.weights.data + tile * bytes;
  Prefetch ahead{.next = weights + bytes,
                 .lines = (static_cast<int>(Kernel::kBlockBytes / kLineBytes) + bands - 1) / bands};
  if (bands == 1) ahead.lines = 0;
  using Unpacked = Kernel::Unpacked;
  if constexpr (!std::is_same_v<Unpacked, Kernel>) {
    static thread_local hwy::AlignedVector<std::byte> unpacked;
    if (bands > 1) {
      unpacked.resize(std::max(unpacked.size(), groups * Unpacked::kBlockBytes));
      Kernel::Unpack(weights, groups, unpacked.data());
      weights = unpacked.data();
    }
  }
  const auto post_op = kPostOps[static_cast<int>(task.op.post_op)];
  const int first_output = tile * kTileOutputs / (IsGate(task.op.post_op) ? 2 : 1);
  HWY_ALIGN std::array<float, kBandRows * kTileOutputs> sums;  // NOLINT(*-member-init)
  for (int row = 0; row < task.in.rows; row += kBandRows, inputs += kBandRows * groups) {
    const int rows = std::min(kBandRows, task.in.rows - row);
    // The results' rows lie far apart, where the hardware does not look ahead.
    for (int i = row; i < row + rows && bands > 1; ++i) {
      const float* const results = Row(task.out, i).data() + first_output;
      __builtin_prefetch(results, 1);
      __builtin_prefetch(results + kTileOutputs / 2, 1);
    }
    WithCount<kBandRows>(rows, [&](auto count) HWY_ATTR {
      if (bands == 1 && Kernel::StreamsAhead()) {
        MultiplyBand<Kernel, count, true>(weights, inputs, groups, ahead, sums.data());
      } else {
        MultiplyBand<Unpacked, count, false>(weights, inputs, groups, ahead, sums.data());
      }
    });
    ahead.next += static_cast<size_t>(ahead.lines) * groups * kLineBytes;
    post_op(task, tile, row, rows, sums.data());
  }
}

// A single band is bound by memory, and one core reads several streams a third faster than one.
// With AVX-512 on Zen 5, one stream is faster.
template <typename Kernel>
void RunStreams(const ProjectionTask& task, int first, int end,
                const typename Kernel::Input* inputs) {
  const int streams = task.in.rows <= 2 ? kMaxStreams : kMaxStreams / 2;
  const int length = (end - first + streams - 1) / streams;
  const size_t bytes = task.weights.tile_bytes();
  HWY_ALIGN std::array<float, kMaxStreams * kBandRows * kTileOutputs>
      sums;  // NOLINT(*-member-init)
  for (int tile = first; tile < first + length; ++tile) {
    const int count = (end - tile + length - 1) / length;
    WithCount<kBandRows>(task.in.rows, [&](auto rows) HWY_ATTR {
      MultiplyTiles<Kernel, rows>(task.weights.data + tile * bytes, length * bytes, count, inputs,
                                  task.weights.groups(), sums.data());
    });
    for (int i = 0; i < count; ++i) {
      kPostOps[static_cast<int>(task.op.post_op)](task, tile + i * length, 0, task.in.rows,
                                                  &sums[i * kBandRows * kTileOutputs]);
    }
  }
}

template <typename Kernel>
void ProjectWith(const ProjectionTask& task) {
  using Input = Kernel::Input;
  const size_t band_inputs = size_t{kBandRows} * task.weights.groups();
  const int bands = (task.in.rows + kBandRows - 1) / kBandRows;
  task.scratch.resize(std::max(task.scratch.size(), bands * band_inputs * sizeof(Input)));
  auto* const inputs = reinterpret_cast<Input*>(task.scratch.data());
  task.parallel.For(
      bands, [&](int band) { PrepareBand<Kernel>(task, band, inputs + band * band_inputs); });

  // Few rows are bound by memory, which favours long parts; many rows balance better in short ones.
  const int tiles = task.weights.tiles();
  const int wanted = task.parallel.width() * (bands == 1 ? 1 : 6);
  const int most = static_cast<int>(task.weights.bytes() * bands / kMinPartBytes) + 1;
  const int parts = std::min({tiles, most, std::max(wanted, tiles / 48)});
  task.parallel.For(parts, [&](int part) {
    const int first = tiles * part / parts;
    const int end = tiles * (part + 1) / parts;
    if constexpr (kLanes == 8 && !std::is_same_v<Kernel, FloatKernel>) {
      if (bands == 1 && PrefetchesBestAlone()) return RunStreams<Kernel>(task, first, end, inputs);
    }
    for (int tile = first; tile < end; ++tile) RunTile<Kernel>(task, tile, inputs);
  });
}

void Project(const ProjectionTask& task) {
  const auto run = [&]<typename Kernel>(Kernel) { ProjectWith<Kernel>(task); };
  if (task.weights.format == TileFormat::kFp32) run(FloatKernel());
  if (task.weights.format == TileFormat::kInt8) WithQuantizedKernel<TileFormat::kInt8>(run);
  if (task.weights.format == TileFormat::kCoarseInt8)
    WithQuantizedKernel<TileFormat::kCoarseInt8>(run);
  if (task.weights.format == TileFormat::kInt4) WithQuantizedKernel<TileFormat::kInt4>(run);
}

void Normalize(const Matrix& rows, const Norm& norm) {
  for (int i = 0; i < rows.rows; ++i) ApplyNorm(Row(rows, i), norm, Row(rows, i).data());
}

void AddNormalized(const Matrix& in, const Norm& norm, const Matrix& out) {
  for (int i = 0; i < in.rows; ++i) {
    const std::span<float> row = Row(in, i);
    float* const sum = Row(out, i).data();
    ApplyNorm(row, norm, row.data());
    ForEachPiece(row.size(), [&](auto piece) HWY_ATTR {
      piece.Store(hn::Add(piece.Load(sum), piece.Load(row.data())), sum);
    });
  }
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(Project);
HWY_EXPORT(Normalize);
HWY_EXPORT(AddNormalized);

void Project(const ProjectionTask& task) { HWY_DYNAMIC_DISPATCH(Project)(task); }

void Normalize(const Matrix& rows, const Norm& norm) {
  HWY_DYNAMIC_DISPATCH(Normalize)(rows, norm);
}

void AddNormalized(const Matrix& in, const Norm& norm, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(AddNormalized)(in, norm, out);
}

}  // namespace parley::nn::cpu
#endif

#include <algorithm>
#include <array>
#include <vector>

#include "nn/cpu/cpu_buffer.h"
#include "nn/cpu/cross_kv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/cross_attention.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/tile_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

// A thread takes this many queries of one head, whose keys and values stay in its cache meanwhile.
constexpr int kRowsPerPart = 21 * kBandRows;
// A row of scores is padded to whole tiles and groups.
constexpr int kScoreStep = 64;

// Some rows of a segment, for one head.
struct Part {
  const CrossSegment* segment;
  int head;
  int first;
  int rows;
};

// The softmax's numerators for `count` scores, in place and zero-padded. Returns their sum.
HWY_FLATTEN float Exponentiate(float* scores, int count, int padded) {
  const Floats d;
  std::fill(scores + count, scores + padded, scores[0]);
  Vector high = hn::Load(d, scores);
  Vector other_high = high;
  for (int i = 0; i < padded; i += 2 * kLanes) {
    high = hn::Max(high, hn::Load(d, scores + i));
    other_high = hn::Max(other_high, hn::Load(d, scores + i + kLanes));
  }
  high = hn::MaxOfLanes(d, hn::Max(high, other_high));
  Vector sum = hn::Zero(d);
  ForEachPiece(count, [&](auto piece) HWY_ATTR {
    piece.Store(QuickExp(hn::Sub(piece.Load(scores), high)), scores);
    sum = hn::Add(sum, piece.Load(scores));
  });
  std::fill(scores + count, scores + padded, 0.0F);
  return hn::ReduceSum(d, sum);
}

HWY_INLINE void Scale(const float* from, int count, float factor, float* to) {
  ForEachPiece(count, [&](auto piece) HWY_ATTR {
    piece.Store(hn::Mul(piece.Load(from), hn::Set(Floats(), factor)), to);
  });
}

HWY_INLINE void AddScaled(const float* from, int count, float factor, float* to) {
  ForEachPiece(count, [&](auto piece) HWY_ATTR {
    piece.Store(hn::MulAdd(piece.Load(from), hn::Set(Floats(), factor), piece.Load(to)), to);
  });
}

// Computes the attention of a part's queries, one band of rows at a time.
template <typename Kernel>
class HeadAttention {
 public:
  HeadAttention(const Matrix& queries, const CrossAttentionOp& op, const Matrix& out,
                const Part& part)
      : kv_(*static_cast<const CpuCrossKv*>(part.segment->kv)),
        size_(kv_.shape.head_size),
        queries_(queries.RowRange(part.segment->first_row, part.segment->rows)
                     .ColumnRange(part.head * size_, size_)),
        out_(out.RowRange(part.segment->first_row, part.segment->rows)
                 .ColumnRange(part.head * size_, size_)),
        op_(op),
        part_(part),
        padded_((std::max(kv_.shape.positions, size_) + kScoreStep - 1) / kScoreStep * kScoreStep),
        stride_(padded_ + kScoreStep) {
    static thread_local hwy::AlignedVector<float> scores;
    static thread_local hwy::AlignedVector<Input> inputs;
    scores.resize(std::max<size_t>(scores.size(), 2 * kBandRows * stride_));
    inputs.resize(std::max<size_t>(inputs.size(), kBandRows * stride_ / Kernel::kGroup));
    scores_ = scores.data();
    inputs_ = inputs.data();
  }

  void Run() {
    for (int first = part_.first; first < part_.first + part_.rows; first += kBandRows) {
      const int rows = std::min(kBandRows, part_.first + part_.rows - first);
      PrepareQueries(first, rows, op_.relative.content_bias, scores_);
      Multiply(kv_.keys, kv_.Keys(part_.head), rows, scores_);
      if (op_.relative.keys != nullptr) AddPositionScores(first, rows);
      std::array<float, kBandRows> factors{};
      for (int row = 0; row < rows; ++row) {
        factors[row] = 1 / Exponentiate(Scores(row), kv_.shape.positions, padded_);
        Capture(first + row, Scores(row), factors[row]);
        Prepare(Scores(row), row, rows, kv_.values.groups());
      }
      Multiply(kv_.values, kv_.Values(part_.head), rows, scores_);
      for (int row = 0; row < rows; ++row) Finish(Scores(row), factors[row], first + row);
    }
  }

 private:
  using Input = Kernel::Input;

  // Holds a query, then its scores and weights, and at last its result.
  float* Scores(int row) const { return scores_ + row * stride_; }

  void Prepare(const float* values, int row, int rows, int groups) const {
    for (int group = 0; group < groups; ++group) {
      Kernel::Prepare(values + group * Kernel::kGroup, inputs_[group * rows + row]);
    }
  }

  // `bias` may be null.
  void PrepareQueries(int first, int rows, const Buffer* bias, float* scratch) const {
    const int groups = kv_.keys.groups();
    std::fill(scratch + size_, scratch + groups * Kernel::kGroup, 0.0F);
    for (int row = 0; row < rows; ++row) {
      Scale(Row(queries_, first + row).data(), size_, op_.scale, scratch);
      if (bias != nullptr) AddScaled(Data(bias) + part_.head * size_, size_, op_.scale, scratch);
      Prepare(scratch, row, rows, groups);
    }
  }

  // Only the tiles of distances that these rows have to the keys are multiplied.
  void AddPositionScores(int first, int rows) const {
    const auto& table = *static_cast<const CpuCrossKv*>(op_.relative.keys);
    const int start = op_.relative.zero - part_.segment->position - first;  // for the first row
    const int tile = (start - rows + 1) / kTileOutputs;
    TiledMatrix layout = table.keys;
    layout.outputs = start + kv_.shape.positions - tile * kTileOutputs;
    float* const by_distance = Scores(kBandRows);
    PrepareQueries(first, rows, op_.relative.position_bias, by_distance);
    Multiply(layout, table.Keys(part_.head) + tile * layout.tile_bytes(), rows, by_distance);
    for (int row = 0; row < rows; ++row) {
      AddScaled(by_distance + row * stride_ + start - row - tile * kTileOutputs,
                kv_.shape.positions, 1, Scores(row));
    }
  }

  void Multiply(const TiledMatrix& layout, const std::byte* data, int rows, float* sums) const {
    // A single band means decoding, where the keys and values are not in the CPU's cache.
    const bool streams = part_.rows <= kBandRows && Kernel::StreamsAhead();
    const int groups = layout.groups();
    WithCount<kBandRows>(rows, [&](auto count) HWY_ATTR {
      const auto multiply =
          streams ? MultiplyBand<Kernel, count, true> : MultiplyBand<Kernel, count, false>;
      for (int tile = 0, tiles = layout.tiles(); tile < tiles; ++tile) {
        multiply(data + tile * groups * Kernel::kBlockBytes, inputs_, groups, {},
                 sums + tile * kTileOutputs, stride_);
      }
    });
  }

  void Capture(int row, const float* weights, float factor) const {
    const int positions = kv_.shape.positions;
    for (const HeadCapture& capture : part_.segment->captures) {
      if (capture.head != part_.head) continue;
      Scale(weights, positions, factor, Data(capture.to) + capture.start + row * positions);
    }
  }

  void Finish(const float* sums, float factor, int row) const {
    const float* means = &kv_.value_means[part_.head * size_];
    float* out = Row(out_, row).data();
    ForEachPiece(size_, [&](auto piece) HWY_ATTR {
      piece.Store(hn::MulAdd(piece.Load(sums), hn::Set(Floats(), factor), piece.Load(means)), out);
    });
  }

  const CpuCrossKv& kv_;
  const int size_;
  const Matrix queries_, out_;
  const CrossAttentionOp& op_;
  const Part& part_;
  const int padded_;
  const int stride_;  // with room for the relative positions of a band
  float* scores_;
  Input* inputs_;
};

void CrossAttention(const Matrix& queries, const CrossAttentionOp& op, const Matrix& out,
                    Parallel& parallel) {
  if (op.segments.empty()) return;
  const CrossKvShape& shape = static_cast<const CpuCrossKv*>(op.segments[0].kv)->shape;
  std::vector<Part> parts;
  for (const CrossSegment& segment : op.segments) {
    for (int head = 0; head < shape.heads; ++head) {
      for (int first = 0; first < segment.rows; first += kRowsPerPart) {
        parts.push_back({&segment, head, first, std::min(kRowsPerPart, segment.rows - first)});
      }
    }
  }
  const auto run = [&]<typename Kernel>(Kernel) {
    parallel.For(std::ssize(parts),
                 [&](int i) { HeadAttention<Kernel>(queries, op, out, parts[i]).Run(); });
  };
  if (shape.quantized) {
    WithQuantizedKernel<TileFormat::kInt8>(run);
  } else {
    run(FloatKernel());
  }
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(CrossAttention);

void CrossAttention(const Matrix& queries, const CrossAttentionOp& op, const Matrix& out,
                    Parallel& parallel) {
  HWY_DYNAMIC_DISPATCH(CrossAttention)(queries, op, out, parallel);
}

}  // namespace parley::nn::cpu
#endif

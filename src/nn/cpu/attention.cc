#include "nn/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "nn/cpu/cpu_buffer.h"
#include "nn/cpu/kv_pages.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/attention.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/attention_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

constexpr int kQueriesPerPart = 8 * kBandQueries;

struct Task {
  const Matrix& in;
  const PagedAttentionOp& op;
  const Matrix& out;
  const CpuKvPages& pages = *static_cast<const CpuKvPages*>(op.pages);
  int head_size = pages.shape().head_size;
  int group = op.query_heads / pages.shape().heads;

  template <typename Head>
  Head* HeadAt(const Segment& segment, int position, int head) const {
    return reinterpret_cast<Head*>(
        pages.Head(segment.pages[position / kPageTokens], op.layer, head));
  }
};

// Some rows of a segment, or some queries of one of its heads.
struct Part {
  const Segment* segment;
  int first;
  int count;
  int head;
};

// Returns the levels' scale. In 16 bits, their norm is the top level, which keeps the product of a
// query and a key within 32 bits.
template <typename Level>
HWY_INLINE float Quantize(std::span<const float> from, Level* to) {
  if constexpr (std::is_same_v<Level, float>) {
    std::ranges::copy(from, to);
    return 1;
  } else {
    const Floats d;
    float range = 0;
    if constexpr (std::is_same_v<Level, int16_t>) {
      range = std::sqrt(MeanSquare(from) * static_cast<float>(from.size()));
    } else {
      Vector high = hn::Zero(d);
      ForEachPiece(from.size(), [&](auto piece) HWY_ATTR {
        high = hn::Max(high, hn::Abs(piece.Load(from.data())));
      });
      range = hn::ReduceMax(d, high);
    }
    const float scale = std::max(range, 1e-9F) / std::numeric_limits<Level>::max();
    ForEachPiece(from.size(), [&](auto piece) HWY_ATTR {
      const IntVector levels = RoundProduct(piece.Load(from.data()), hn::Set(d, 1 / scale));
      piece.Store(hn::DemoteTo(hn::Rebind<Level, Floats>(), levels), to);
    });
    return scale;
  }
}

template <typename Head>
void StoreKeyAndValue(std::span<const float> key, std::span<const float> value, int slot,
                      Head& head) {
  constexpr int kPack = Head::kPack;
  static thread_local std::vector<typename Head::Key> key_levels;
  static thread_local std::vector<typename Head::Value> value_levels;
  const int size = static_cast<int>(key.size());
  key_levels.assign(Head::KeySize(size), 0);
  value_levels.resize(size);
  head.key_scales[slot] = Quantize(key, key_levels.data());
  for (int i = 0; i < size; i += kPack) {
    std::copy_n(&key_levels[i], kPack, head.keys() + i * kPageTokens + slot * kPack);
  }
  const float scale = Quantize(value, value_levels.data());
  head.log2_value_scales[slot] = std::log2(scale);
  head.inverse_value_scales[slot] = 1 / scale;
  auto* to = head.values(size) + slot / kPack * kPack * Head::ValueSize(size) + slot % kPack;
  for (const auto level : value_levels) *std::exchange(to, to + kPack) = level;
}

HWY_INLINE void NormalizeAndRotate(std::span<float> head, const Norm& norm, const float* cosines,
                                   float scale) {
  if (norm.weights != nullptr) ApplyNorm(head, norm, head.data());
  const Vector factor = hn::Set(Floats(), scale);
  if (cosines == nullptr) {
    ForEachPiece(head.size(), [&](auto piece) HWY_ATTR {
      piece.Store(hn::Mul(piece.Load(head.data()), factor), head.data());
    });
    return;
  }
  const size_t half = head.size() / 2;
  ForEachPiece(half, [&](auto piece) HWY_ATTR {
    const Vector cosine = hn::Mul(piece.Load(cosines), factor);
    const Vector sine = hn::Mul(piece.Load(cosines + half), factor);
    const Vector x = piece.Load(head.data());
    const Vector y = piece.Load(head.data() + half);
    piece.Store(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), head.data());
    piece.Store(hn::MulAdd(x, sine, hn::Mul(y, cosine)), head.data() + half);
  });
}

// Rotates the queries in place, and puts the keys and values into their pages.
template <typename Head>
void PrepareRows(const Task& task, const Part& part) {
  const PagedAttentionOp& op = task.op;
  const int size = task.head_size;
  const int heads = task.pages.shape().heads;
  for (int i = part.first; i < part.first + part.count; ++i) {
    const int row = part.segment->first_row + i;
    const int position = part.segment->position + i;
    const float* cosines = op.rotations == nullptr ? nullptr : Data(op.rotations) + row * size;
    const auto head = [&](int index) { return Row(task.in, row).subspan(index * size, size); };
    for (int h = 0; h < op.query_heads; ++h) {
      NormalizeAndRotate(head(h), op.query_norm, cosines, op.scale);
    }
    if (position < part.segment->write_from) continue;
    for (int h = 0; h < heads; ++h) {
      NormalizeAndRotate(head(op.query_heads + h), op.key_norm, cosines, 1);
      StoreKeyAndValue(head(op.query_heads + h), head(op.query_heads + heads + h),
                       position % kPageTokens, *task.HeadAt<Head>(*part.segment, position, h));
    }
  }
}

// A segment's queries for one head are numbered by row, and then by their place in the group.
// Blocks lie on a fixed grid of positions, so a query's result is the same in any batch.
template <typename Products>
void AttendQueries(const Task& task, const Part& part) {
  using Head = KvHead<Products::kReduced>;
  static thread_local std::vector<typename Head::Key> levels;
  static thread_local hwy::AlignedVector<float> sums;
  const size_t key_size = Head::KeySize(task.head_size);
  const size_t value_size = Head::ValueSize(task.head_size);
  levels.assign(part.count * key_size, 0);
  sums.assign(part.count * value_size, 0);
  const auto place_in = [&](const Matrix& matrix, int q) {
    const int column = (part.head * task.group + (part.first + q) % task.group) * task.head_size;
    return Row(matrix, part.segment->first_row + (part.first + q) / task.group)
        .subspan(column, task.head_size);
  };
  std::array<Query, kQueriesPerPart> queries;
  for (int q = 0; q < part.count; ++q) {
    const int end = part.segment->position + (part.first + q) / task.group + 1;
    queries[q] = {.begin = task.op.window > 0 ? std::max(0, end - task.op.window) : 0,
                  .end = end,
                  .scale = Quantize(place_in(task.in, q), &levels[q * key_size]) * kLog2E};
  }

  BlockAttention<Products> block(task.head_size);
  const int end = queries[part.count - 1].end;
  for (int first = queries[0].begin / kBlockTokens * kBlockTokens; first < end;
       first += kBlockTokens) {
    block.MoveTo(first, [&](int position) {
      return task.HeadAt<Head>(*part.segment, std::min(position, end - 1), part.head);
    });
    for (int q = 0; q < part.count; q += kBandQueries) {
      block.Attend({std::span(queries).subspan(q, std::min(kBandQueries, part.count - q)),
                    &levels[q * key_size], &sums[q * value_size]});
    }
  }
  for (int q = 0; q < part.count; ++q) {
    const Vector factor = hn::Set(Floats(), 1 / queries[q].total);
    ForEachPiece(task.head_size, [&](auto piece) HWY_ATTR {
      piece.Store(hn::Mul(piece.Load(&sums[q * value_size]), factor), place_in(task.out, q).data());
    });
  }
}

template <typename Products>
void AttendWith(const Task& task, Parallel& parallel) {
  static thread_local std::vector<Part> kept;
  std::vector<Part>& parts = kept;  // so that helper threads see this thread's list
  parts.clear();
  // A part ends with its page, so that no two threads write one.
  for (const Segment& segment : task.op.segments) {
    for (int first = 0; first < segment.rows; first += parts.back().count) {
      const int room = kPageTokens - (segment.position + first) % kPageTokens;
      parts.push_back({&segment, first, std::min(room, segment.rows - first), 0});
    }
  }
  parallel.For(std::ssize(parts),
               [&](int i) { PrepareRows<KvHead<Products::kReduced>>(task, parts[i]); });

  parts.clear();
  for (const Segment& segment : task.op.segments) {
    const int queries = segment.rows * task.group;
    for (int head = 0; head < task.pages.shape().heads; ++head) {
      for (int first = 0; first < queries; first += kQueriesPerPart) {
        parts.push_back({&segment, first, std::min(kQueriesPerPart, queries - first), head});
      }
    }
  }
  parallel.For(std::ssize(parts), [&](int i) { AttendQueries<Products>(task, parts[i]); });
}

void PagedAttention(const Matrix& in, const PagedAttentionOp& op, const Matrix& out,
                    Parallel& parallel) {
  const Task task{in, op, out};
  if (!task.pages.shape().reduced) {
    AttendWith<FloatProducts>(task, parallel);
  } else if (HasVnni()) {
    AttendWith<IntProducts<kMayHaveVnni>>(task, parallel);
  } else {
    AttendWith<IntProducts<false>>(task, parallel);
  }
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(PagedAttention);

void PagedAttention(const Matrix& in, const PagedAttentionOp& op, const Matrix& out,
                    Parallel& parallel) {
  HWY_DYNAMIC_DISPATCH(PagedAttention)(in, op, out, parallel);
}

}  // namespace parley::nn::cpu
#endif

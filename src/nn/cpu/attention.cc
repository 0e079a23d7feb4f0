#include "nn/cpu/attention.h"

#include <algorithm>
#include <array>
#include <vector>

#include "nn/cpu/cpu_buffer.h"
#include "nn/cpu/kv_pages.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/attention.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

// Up to this many queries of one head share each load of its keys and values.
constexpr int kMaxQueries = 6;
constexpr int kVectors = kLanes == 16 ? 4 : 2;
constexpr int kStep = kVectors * kLanes;
constexpr int kQueriesPerPart = 2 * kMaxQueries;
constexpr float kMaxHalf = 65504;

struct Task {
  const Matrix& in;
  const PagedAttentionOp& op;
  const Matrix& out;
  const CpuKvPages& pages = *static_cast<const CpuKvPages*>(op.pages);
  int head_size = pages.shape().head_size;
  int group = op.query_heads / pages.shape().heads;
};

// Some rows of a segment, or some queries of one of its heads.
struct Part {
  const Segment* segment;
  int first;
  int count;
  int head;
};

template <typename Element>
HWY_INLINE Vector LoadFloats(const Element* from) {
  if constexpr (sizeof(Element) == sizeof(float)) {
    return hn::LoadU(Floats(), from);
  } else {
    return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<Element, Floats>(), from));
  }
}

template <typename Element>
HWY_INLINE void StoreFloats(std::span<const float> from, Element* to) {
  const Floats d;
  ForEachPiece(from.size(), [&](auto piece) HWY_ATTR {
    const Vector x = piece.Load(from.data());
    if constexpr (sizeof(Element) == sizeof(float)) {
      piece.Store(x, to);
    } else {
      const Vector held = hn::Clamp(x, hn::Set(d, -kMaxHalf), hn::Set(d, kMaxHalf));
      piece.Store(hn::DemoteTo(hn::Rebind<Element, Floats>(), held), to);
    }
  });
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
template <typename Element>
void PrepareRows(const Task& task, const Part& part) {
  static thread_local std::vector<Element> key;
  const PagedAttentionOp& op = task.op;
  const int size = task.head_size;
  const int heads = task.pages.shape().heads;
  key.resize(size);
  for (int i = part.first; i < part.first + part.count; ++i) {
    const int row = part.segment->first_row + i;
    const int position = part.segment->position + i;
    const float* cosines = op.rotations == nullptr ? nullptr : Data(op.rotations) + row * size;
    const auto head = [&](int index) { return Row(task.in, row).subspan(index * size, size); };
    for (int h = 0; h < op.query_heads; ++h) {
      NormalizeAndRotate(head(h), op.query_norm, cosines, op.scale);
    }
    if (position < part.segment->write_from) continue;
    const int page = part.segment->pages[position / kPageTokens];
    const int slot = position % kPageTokens;
    for (int h = 0; h < heads; ++h) {
      NormalizeAndRotate(head(op.query_heads + h), op.key_norm, cosines, 1);
      Element* const staged = key.data();
      StoreFloats(head(op.query_heads + h), staged);
      Element* const keys = task.pages.Keys<Element>(page, op.layer, h) + slot;
      for (int j = 0; j < size; ++j) keys[j * kPageTokens] = staged[j];
      StoreFloats(head(op.query_heads + heads + h),
                  task.pages.Values<Element>(page, op.layer, h) + slot * task.pages.value_stride());
    }
  }
}

// Queries that share a head. Together they see the positions from `begin` to before `end`.
struct Queries {
  const Task& task;
  const Part& part;
  std::array<const float*, kMaxQueries> in;
  std::array<float*, kMaxQueries> out;
  std::array<float, kMaxQueries> factor;
  int begin = 0;
  int end = 0;
  float* scores = nullptr;  // [query][position]
  size_t stride = 0;

  int PageOf(int position) const {
    return part.segment->pages[std::min(position, end - 1) / kPageTokens];
  }
};

// Scores past `end` are computed from whatever lies there, and not used.
template <typename Element, int kCount>
HWY_NOINLINE void ComputeScores(const Queries& queries) {
  const Task& task = queries.task;
  const Floats d;
  const auto keys_at = [&](int position) {
    return task.pages.Keys<Element>(queries.PageOf(position), task.op.layer, queries.part.head) +
           position % kPageTokens;
  };
  const size_t to_values = size_t{kPageTokens} * task.head_size;
  for (int first = queries.begin / kStep * kStep; first < queries.end; first += kStep) {
    const Element* keys[kVectors];
    const Element* next[kVectors];
    Vector sums[kCount][kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      keys[v] = keys_at(first + v * kLanes);
      next[v] = keys_at(first + kStep + v * kLanes);
#pragma GCC unroll 16
      for (int q = 0; q < kCount; ++q) sums[q][v] = hn::Zero(d);
    }
    for (int i = 0; i < task.head_size; ++i) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        // Few queries mean decoding, where the pages are far apart and not in the CPU's cache.
        if constexpr (kCount < kMaxQueries) {
          __builtin_prefetch((i % 2 == 0 ? next[v] : keys[v] + to_values) + i * kPageTokens, 0, 2);
        }
        const Vector key = LoadFloats(keys[v] + i * kPageTokens);
#pragma GCC unroll 16
        for (int q = 0; q < kCount; ++q) {
          sums[q][v] = hn::MulAdd(key, hn::Set(d, queries.in[q][i]), sums[q][v]);
        }
      }
    }
#pragma GCC unroll 16
    for (int q = 0; q < kCount; ++q) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        hn::StoreU(sums[q][v], d, queries.scores + q * queries.stride + first + v * kLanes);
      }
    }
  }
}

// The softmax's numerators for the scores in [begin, end), in place. Returns their sum.
HWY_INLINE float Exponentiate(float* scores, int begin, int end) {
  const Floats d;
  const int first = begin / kLanes * kLanes;
  const int last = (end - 1) / kLanes * kLanes;
  const auto outside_is = [&](int i, Vector inside, Vector filler) HWY_ATTR {
    if (i == first) inside = hn::IfThenElse(hn::FirstN(d, begin - first), filler, inside);
    return i == last ? hn::IfThenElse(hn::FirstN(d, end - last), inside, filler) : inside;
  };
  const Vector lowest = hn::Set(d, -1e30F);
  Vector high = lowest;
  for (int i = first; i <= last; i += kLanes) {
    high = hn::Max(high, outside_is(i, hn::LoadU(d, scores + i), lowest));
  }
  high = hn::MaxOfLanes(d, high);
  Vector sum = hn::Zero(d);
  for (int i = first; i <= last; i += kLanes) {
    const Vector weight =
        outside_is(i, QuickExp(hn::Sub(hn::LoadU(d, scores + i), high)), hn::Zero(d));
    hn::StoreU(weight, d, scores + i);
    sum = hn::Add(sum, weight);
  }
  return hn::ReduceSum(d, sum);
}

template <typename Element, int kCount>
HWY_NOINLINE void WeightValues(const Queries& queries) {
  const Task& task = queries.task;
  const Floats d;
  const int stride = task.pages.value_stride();
  for (int first = 0; first < task.head_size; first += kStep) {
    Vector sums[kCount][kVectors];
#pragma GCC unroll 16
    for (auto& row : sums) {
#pragma GCC unroll 16
      for (Vector& sum : row) sum = hn::Zero(d);
    }
    for (int position = queries.begin; position < queries.end;) {
      const Element* values =
          task.pages.Values<Element>(queries.PageOf(position), task.op.layer, queries.part.head) +
          position % kPageTokens * stride + first;
      const int page_end = std::min(queries.end, (position / kPageTokens + 1) * kPageTokens);
      for (; position < page_end; ++position, values += stride) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          const Vector value = LoadFloats(values + v * kLanes);
#pragma GCC unroll 16
          for (int q = 0; q < kCount; ++q) {
            const Vector weight = hn::Set(d, queries.scores[q * queries.stride + position]);
            sums[q][v] = hn::MulAdd(value, weight, sums[q][v]);
          }
        }
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const int start = first + v * kLanes;
      if (start >= task.head_size) continue;
#pragma GCC unroll 16
      for (int q = 0; q < kCount; ++q) {
        hn::StoreN(hn::Mul(sums[q][v], hn::Set(d, queries.factor[q])), d, queries.out[q] + start,
                   task.head_size - start);
      }
    }
  }
}

// A segment's queries for one head are numbered by row, and then by their place in the group.
template <typename Element>
void AttendQueries(const Task& task, const Part& part) {
  static thread_local hwy::AlignedVector<float> scores;
  const auto end_of = [&](int query) { return part.segment->position + query / task.group + 1; };
  const auto begin_of = [&](int query) {
    return task.op.window > 0 ? std::max(0, end_of(query) - task.op.window) : 0;
  };
  for (int first = part.first; first < part.first + part.count; first += kMaxQueries) {
    const int count = std::min(kMaxQueries, part.first + part.count - first);
    Queries queries{
        .task = task, .part = part, .begin = begin_of(first), .end = end_of(first + count - 1)};
    queries.stride = (queries.end + kStep - 1) / kStep * kStep + kLanes;
    scores.resize(std::max(scores.size(), kMaxQueries * queries.stride));
    queries.scores = scores.data();
    for (int q = 0; q < count; ++q) {
      const int row = part.segment->first_row + (first + q) / task.group;
      const int column = (part.head * task.group + (first + q) % task.group) * task.head_size;
      queries.in[q] = &Row(task.in, row)[column];
      queries.out[q] = &Row(task.out, row)[column];
    }
    WithCount<kMaxQueries>(count, [&](auto n) { ComputeScores<Element, n>(queries); });
    for (int q = 0; q < count; ++q) {
      float* const own = queries.scores + q * queries.stride;
      queries.factor[q] = 1 / Exponentiate(own, begin_of(first + q), end_of(first + q));
      std::fill(own + queries.begin, own + begin_of(first + q), 0.0F);
      std::fill(own + end_of(first + q), own + queries.end, 0.0F);
    }
    WithCount<kMaxQueries>(count, [&](auto n) { WeightValues<Element, n>(queries); });
  }
}

template <typename Element>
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
  parallel.For(std::ssize(parts), [&](int i) { PrepareRows<Element>(task, parts[i]); });

  parts.clear();
  for (const Segment& segment : task.op.segments) {
    const int queries = segment.rows * task.group;
    for (int head = 0; head < task.pages.shape().heads; ++head) {
      for (int first = 0; first < queries; first += kQueriesPerPart) {
        parts.push_back({&segment, first, std::min(kQueriesPerPart, queries - first), head});
      }
    }
  }
  parallel.For(std::ssize(parts), [&](int i) { AttendQueries<Element>(task, parts[i]); });
}

void PagedAttention(const Matrix& in, const PagedAttentionOp& op, const Matrix& out,
                    Parallel& parallel) {
  const Task task{in, op, out};
  if (task.pages.shape().half) {
    AttendWith<hwy::float16_t>(task, parallel);
  } else {
    AttendWith<float>(task, parallel);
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

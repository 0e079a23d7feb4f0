// The attention of a band of queries to one block of a paged KV cache, compiled once for each of
// Highway's targets.
#if defined(PARLEY_NN_CPU_ATTENTION_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PARLEY_NN_CPU_ATTENTION_KERNELS_INL_H
#undef PARLEY_NN_CPU_ATTENTION_KERNELS_INL_H
#else
#define PARLEY_NN_CPU_ATTENTION_KERNELS_INL_H
#endif

#include <algorithm>
#include <array>
#include <cmath>

#include "nn/cpu/kv_pages.h"
#include "nn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {

// Up to this many queries of one head share each load of its keys and values.
inline constexpr int kBandQueries = 6;
// A block stays in the CPU's cache for many bands. Its weighted sums must fit 32 bits.
inline constexpr int kBlockTokens = 256;
inline constexpr int kStepVectors = kLanes == 16 ? 4 : 2;
inline constexpr int kStep = kStepVectors * kLanes;
// Pages lie far apart, where the hardware does not look ahead.
inline constexpr int kPagesAhead = std::max(2, kStep / kPageTokens);
inline constexpr float kTopLevel = 32767;
inline constexpr float kLowestScore = -1e30F;

struct FloatProducts {
  static constexpr bool kReduced = false;
  using Sums = Floats;

  static HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Floats(), from); }
  static HWY_INLINE Vector Broadcast(const float* from) { return hn::Set(Floats(), *from); }
  static HWY_INLINE void Add(Vector a, Vector b, Vector& sum) { sum = hn::MulAdd(a, b, sum); }
  static HWY_INLINE Vector ToFloats(Vector sum) { return sum; }
  static HWY_INLINE void Store(Vector first, Vector second, float* to) {
    hn::StoreU(first, Floats(), to);
    hn::StoreU(second, Floats(), to + kLanes);
  }
};

// A lane sums two products of 16-bit integers at a time. VNNI changes only the speed.
template <bool kVnni>
struct IntProducts {
  static constexpr bool kReduced = true;
  using Sums = Ints;

  static HWY_INLINE IntVector Load(const int16_t* from) {
    return hn::BitCast(Ints(), hn::LoadU(Shorts(), from));
  }
  static HWY_INLINE IntVector Load(const int8_t* from) {
    return hn::BitCast(Ints(),
                       hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<int8_t, Shorts>(), from)));
  }
  static HWY_INLINE IntVector Broadcast(const int16_t* from) { return Broadcast32(from); }
  static HWY_INLINE void Add(IntVector a, IntVector b, IntVector& sum) {
    if constexpr (kVnni) {
#if HWY_TARGET == HWY_AVX2
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_ARCH_X86 && HWY_TARGET < HWY_AVX2
      asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
    } else {
      sum = hn::Add(
          sum, hn::WidenMulPairwiseAdd(Ints(), hn::BitCast(Shorts(), a), hn::BitCast(Shorts(), b)));
      KeepInRegister(sum);
    }
  }
  static HWY_INLINE Vector ToFloats(IntVector sum) { return hn::ConvertTo(Floats(), sum); }
  static HWY_INLINE void Store(Vector first, Vector second, int16_t* to) {
    const Vector top = hn::Set(Floats(), kTopLevel);
    hn::StoreU(hn::OrderedDemote2To(Shorts(), RoundProduct(first, top), RoundProduct(second, top)),
               Shorts(), to);
  }
};

// A query, and its softmax over the blocks so far.
struct Query {
  // The positions that it sees.
  int begin = 0;
  int end = 0;
  float scale = 1;  // from its products with keys to logarithms of weights, in base 2
  float highest = kLowestScore;
  float total = 0;  // of the weights, as is the weighted sum of values, over 2^highest
};

template <typename Products>
class BlockAttention {
 public:
  using Head = KvHead<Products::kReduced>;
  using Key = Head::Key;
  static constexpr int kPack = Head::kPack;

  struct Band {
    std::span<Query> queries;
    const Key* levels;  // [query][Head::KeySize]
    float* sums;        // [query][Head::ValueSize]
  };

  explicit BlockAttention(int head_size)  // NOLINT(*-member-init)
      : head_size_(head_size) {}

  // The block's first position, and head_at(position) for those in and soon after it.
  template <typename HeadAt>
  void MoveTo(int first, const HeadAt& head_at) {
    first_ = first;
    for (int i = 0; i < std::ssize(heads_); ++i) heads_[i] = head_at(first + i * kPageTokens);
  }

  void Attend(const Band& band) {
    begin_ = std::max(band.queries.front().begin - first_, 0);
    end_ = std::min(band.queries.back().end - first_, kBlockTokens);
    if (begin_ >= end_) return;
    WithCount<kBandQueries>(std::ssize(band.queries), [&](auto count) HWY_ATTR {
      Score<count>(band);
      for (int q = 0; q < count; ++q) Weigh(band.queries[q], q);
      AddValues<count>(band);
    });
  }

 private:
  using Sum = hn::Vec<typename Products::Sums>;

  template <int kCount>
  static HWY_INLINE void Clear(Sum (&sums)[kCount][kStepVectors]) {
#pragma GCC unroll 32
    for (int i = 0; i < kCount * kStepVectors; ++i) {
      sums[i / kStepVectors][i % kStepVectors] = hn::Zero(typename Products::Sums());
    }
  }

  template <int kCount>
  static HWY_INLINE void AddProducts(const Sum (&loaded)[kStepVectors], const Key* factors,
                                     size_t stride, Sum (&sums)[kCount][kStepVectors]) {
#pragma GCC unroll 16
    for (int q = 0; q < kCount; ++q) {
      const Sum factor = Products::Broadcast(factors + q * stride);
#pragma GCC unroll 16
      for (int v = 0; v < kStepVectors; ++v) Products::Add(loaded[v], factor, sums[q][v]);
    }
  }

  // Scores outside a query's positions come from whatever lies there, and are not used.
  template <int kCount>
  HWY_NOINLINE void Score(const Band& band) {
    const Floats d;
    const int size = Head::KeySize(head_size_);
    for (int first = begin_ / kStep * kStep; first < end_; first += kStep) {
      Head* const* heads = &heads_[first / kPageTokens];
      const auto slot = [&](int v) { return (first + v * kLanes) % kPageTokens; };
      Sum sums[kCount][kStepVectors];
      Clear(sums);
      for (int i = 0; i < size; i += kPack) {
        Sum keys[kStepVectors];
#pragma GCC unroll 16
        for (int v = 0; v < kStepVectors; ++v) {
          const int page = v * kLanes / kPageTokens;
          keys[v] = Products::Load(heads[page]->keys() + i * kPageTokens + slot(v) * kPack);
          // Few queries mean decoding, where the pages are not in the CPU's cache.
          if (kCount < kBandQueries && v * kLanes % kPageTokens == 0) {
            const auto* ahead = reinterpret_cast<const std::byte*>(heads[page + kPagesAhead]);
            __builtin_prefetch(ahead + (2 * i / kPack) * kLineBytes, 0, 2);
            __builtin_prefetch(ahead + (2 * i / kPack + 1) * kLineBytes, 0, 2);
          }
        }
        AddProducts(keys, band.levels + i, size, sums);
      }
#pragma GCC unroll 16
      for (int v = 0; v < kStepVectors; ++v) {
        const Head& head = *heads[v * kLanes / kPageTokens];
        const Vector scales = hn::LoadU(d, &head.key_scales[slot(v)]);
        const Vector offsets = hn::LoadU(d, &head.log2_value_scales[slot(v)]);
        hn::Store(hn::LoadU(d, &head.inverse_value_scales[slot(v)]), d,
                  &inverse_scales_[first + v * kLanes]);
#pragma GCC unroll 16
        for (int q = 0; q < kCount; ++q) {
          const Vector scaled =
              hn::Mul(Products::ToFloats(sums[q][v]), hn::Set(d, band.queries[q].scale));
          hn::Store(hn::MulAdd(scaled, scales, offsets), d, &scores_[q][first + v * kLanes]);
        }
      }
    }
  }

  // Turns scores into weights, of which the block's highest is 1, and joins them to the softmax.
  HWY_NOINLINE void Weigh(Query& query, int q) {
    const Floats d;
    const int begin = std::clamp(query.begin - first_, begin_, end_);
    const int end = std::clamp(query.end - first_, begin, end_);
    const int first = begin / kStep * kStep;
    const int last = (end + kStep - 1) / kStep * kStep;
    float* const scores = scores_[q].data();
    Key* const weights = weights_[q].data();
    std::fill(scores + first, scores + begin, kLowestScore);
    std::fill(scores + end, scores + last, kLowestScore);
    std::fill(weights, weights + first, Key{});
    std::fill(weights + last, weights + kBlockTokens, Key{});
    Vector high = hn::Set(d, kLowestScore);
    for (int i = first; i < last; i += 2 * kLanes) {
      high = hn::Max(high, hn::Max(hn::Load(d, scores + i), hn::Load(d, scores + i + kLanes)));
    }
    high = hn::MaxOfLanes(d, high);
    Vector total = hn::Zero(d);
    const auto weigh = [&]<bool kAtEdge>(int i) HWY_ATTR {
      Vector two[2];
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v, i += kLanes) {
        const Vector score = hn::Load(d, scores + i);
        two[v] = QuickExp2(hn::Max(hn::Sub(score, high), hn::Set(d, -kMaxExponent)));
        Vector inverse = hn::Load(d, &inverse_scales_[i]);
        if constexpr (kAtEdge) {
          const auto unseen = hn::Eq(score, hn::Set(d, kLowestScore));
          two[v] = hn::IfThenZeroElse(unseen, two[v]);
          inverse = hn::IfThenZeroElse(unseen, inverse);
        }
        total = hn::MulAdd(two[v], inverse, total);
      }
      Products::Store(two[0], two[1], weights + i - 2 * kLanes);
    };
    for (int i = first; i < last; i += 2 * kLanes) {
      if (i < begin || i + 2 * kLanes > end) {
        weigh.template operator()<true>(i);
      } else {
        weigh.template operator()<false>(i);
      }
    }
    float block_total = hn::ReduceSum(d, total);
    hwy::PreventElision(block_total);  // or `total` would outlive a call, and so be kept in memory

    const float rise = hn::GetLane(high) - query.highest;
    const float ratio = std::exp2(-std::min(std::abs(rise), kMaxExponent));
    const float share = begin == end ? 0 : rise > 0 ? 1 : ratio;
    kept_[q] = rise > 0 ? ratio : 1;
    shares_[q] = Products::kReduced ? share / kTopLevel : share;
    query.highest = std::max(query.highest, hn::GetLane(high));
    query.total = query.total * kept_[q] + block_total * share;
  }

  template <int kCount>
  HWY_NOINLINE void AddValues(const Band& band) const {
    const Floats d;
    const int size = Head::ValueSize(head_size_);
    for (int first = 0; first < head_size_; first += kStep) {
      Sum sums[kCount][kStepVectors];
      Clear(sums);
      for (int position = begin_ / kPack * kPack; position < end_;) {
        const int page = position / kPageTokens;
        const auto* from =
            heads_[page]->values(head_size_) + position % kPageTokens * size + first * kPack;
        const int page_end = std::min(end_, (page + 1) * kPageTokens);
        for (; position < page_end; position += kPack, from += size * kPack) {
          Sum values[kStepVectors];
#pragma GCC unroll 16
          for (int v = 0; v < kStepVectors; ++v) {
            values[v] = Products::Load(from + v * kLanes * kPack);
          }
          AddProducts(values, &weights_[0][position], kBlockTokens, sums);
        }
      }
#pragma GCC unroll 32
      for (int i = 0; i < kCount * kStepVectors; ++i) {
        const int q = i / kStepVectors;
        float* const own = band.sums + q * size + first + i % kStepVectors * kLanes;
        const Vector kept = hn::Mul(hn::Load(d, own), hn::Set(d, kept_[q]));
        const Vector added = Products::ToFloats(sums[q][i % kStepVectors]);
        hn::Store(hn::MulAdd(added, hn::Set(d, shares_[q]), kept), d, own);
      }
    }
  }

  const int head_size_;
  int first_ = 0;
  std::array<Head*, kBlockTokens / kPageTokens + kPagesAhead> heads_;
  // What the band sees of the block.
  int begin_ = 0;
  int end_ = 0;
  // The factors of a query's sums so far, and of this block's.
  std::array<float, kBandQueries> kept_, shares_;
  HWY_ALIGN std::array<float, kBlockTokens> inverse_scales_;
  HWY_ALIGN std::array<std::array<float, kBlockTokens>, kBandQueries> scores_;
  HWY_ALIGN std::array<std::array<Key, kBlockTokens>, kBandQueries> weights_;
};

}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Causal attention over a paged KV cache, against plain sums in double precision.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "nn/cpu/cpu_device.h"
#include "support/random.h"

namespace parley::nn {
namespace {

struct Sequence {
  Sequence(test::Random& random, bool reduced)
      : shape{1, random.Int(1, 2), std::array{2, 23, 64, 80}[random.Int(0, 3)], reduced},
        group(random.Int(1, 3)),
        window(random.Flip() ? 0 : random.Int(1, 300)),
        length(random.Flip() ? random.Int(1, 40) : random.Int(250, 600)),
        rows(random.Reals(length * width(), -1, 1)) {}

  int width() const { return (group + 2) * shape.heads * shape.head_size; }
  int out_width() const { return group * shape.heads * shape.head_size; }
  float scale() const { return 4 / std::sqrt(static_cast<float>(shape.head_size)); }
  float* Head(int position, int index) {
    return &rows[position * width() + index * shape.head_size];
  }
  float* Key(int position, int head) { return Head(position, group * shape.heads + head); }
  float* Value(int position, int head) { return Key(position, shape.heads + head); }

  // In batches of up to `most` rows, on pages that another sequence has used.
  std::vector<float> Attend(test::Random& random, int most) const {
    const Device& device = CpuDevice();
    const auto queue = device.NewQueue();
    std::vector<int32_t> table(length / kPageTokens + 1);
    std::iota(table.rbegin(), table.rend(), 0);
    const auto pages = device.AllocatePages(shape, std::ssize(table));
    const int capacity = static_cast<int>(table.size()) * kPageTokens;
    const auto out = device.Allocate(size_t{1} * capacity * out_width());
    const auto attend = [&](Buffer& in, int first, int count, int span) {
      const Segment segment{0, count, first, first, table};
      const PagedAttentionOp op{.pages = pages.get(),
                                .query_heads = group * shape.heads,
                                .scale = scale(),
                                .window = span,
                                .segments = {&segment, 1}};
      queue->PagedAttention(Matrix{&in, 0, capacity, width()}.RowRange(first, count), op,
                            Matrix{out.get(), 0, capacity, out_width()}.RowRange(first, count));
    };
    attend(*device.Store(random.Reals(capacity * width(), -1e6, 1e6)), 0, capacity, 1);
    const auto in = device.Store(rows);
    for (int first = 0, count = 0; first < length; first += count) {
      count = std::min(random.Int(1, most), length - first);
      attend(*in, first, count, window);
    }
    std::vector<float> result(size_t{1} * length * out_width());
    queue->Download(*out, 0, result);
    return result;
  }

  std::vector<double> PlainSum(int position, int query) {
    const float* asks = Head(position, query);
    std::vector<double> sums(shape.head_size);
    double total = 0;
    for (int p = window > 0 ? std::max(0, position + 1 - window) : 0; p <= position; ++p) {
      const double weight = std::exp(
          scale() * std::inner_product(asks, asks + shape.head_size, Key(p, query / group), 0.0));
      total += weight;
      for (int i = 0; i < shape.head_size; ++i) sums[i] += weight * Value(p, query / group)[i];
    }
    for (double& sum : sums) sum /= total;
    return sums;
  }

  void ExpectPlainSums(test::Random& random, double tolerance) {
    const std::vector<float> got = Attend(random, 70);
    for (int position = length - 1; position >= 0; position -= random.Int(1, 30)) {
      for (int query = 0; query < group * shape.heads; ++query) {
        const float* own = &got[position * out_width() + query * shape.head_size];
        for (const double sum : PlainSum(position, query)) ASSERT_NEAR(*own++, sum, tolerance);
      }
    }
  }

  KvShape shape;
  int group, window, length;
  std::vector<float> rows;
};

TEST(PagedAttention, MatchesPlainSums) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    const bool reduced = seed % 2 == 1;
    Sequence(random, reduced).ExpectPlainSums(random, reduced ? 0.005 : 1e-5);
  }
}

TEST(PagedAttention, KeepsItsPrecisionBesideOutliersAndEmptyValues) {
  for (int seed = 0; seed < 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    Sequence sequence(random, /*reduced=*/true);
    for (int position = 0; position < sequence.length; ++position) {
      sequence.Key(position, 0)[0] += 100;
      if (position % 3 == 0) std::fill_n(sequence.Value(position, 0), sequence.shape.head_size, 0);
    }
    sequence.ExpectPlainSums(random, 0.01);
  }
}

TEST(PagedAttention, GivesTheSameBitsInAnyBatchAndOnUsedPages) {
  for (int seed = 0; seed < 20; ++seed) {
    test::Random random(seed);
    const Sequence sequence(random, seed % 2 == 1);
    ASSERT_EQ(sequence.Attend(random, 1), sequence.Attend(random, 200)) << seed;
  }
}

}  // namespace
}  // namespace parley::nn

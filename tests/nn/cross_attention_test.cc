// Attention over a memory, against plain sums in double precision.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "nn/cpu/cpu_device.h"
#include "support/random.h"

namespace parley::nn {
namespace {

std::vector<double> Softmax(std::vector<double> scores) {
  for (double& score : scores) score = std::exp(score);
  const double sum = std::reduce(scores.begin(), scores.end());
  for (double& score : scores) score /= sum;
  return scores;
}

void CheckRandomAttention(test::Random& random, bool quantized) {
  const CrossKvShape shape{random.Int(1, 150), random.Int(1, 3), random.Int(1, 80), quantized};
  const int rows = random.Int(1, 14);
  const int size = shape.head_size;
  const int width = shape.heads * size;
  const float scale = 2 / std::sqrt(static_cast<float>(size));
  const std::vector<float> queries = random.Reals(rows * width, -1, 1);
  // Keys and values side by side, and off centre.
  const std::vector<float> both = random.Reals(shape.positions * 2 * width, 1, 3);

  const Device& device = CpuDevice();
  const auto queue = device.NewQueue();
  const auto stored = device.Store(both);
  const Matrix matrix{stored.get(), 0, shape.positions, 2 * width};
  const auto kv = device.AllocateCrossKv(shape);
  queue->StoreCrossKv(matrix.ColumnRange(0, width), matrix.ColumnRange(width, width), *kv);
  std::vector<float> got(queries.size());
  std::vector<float> seen(rows * shape.positions);
  const auto out = device.Allocate(got.size());
  const auto watch = device.Allocate(seen.size());
  const HeadCapture capture{shape.heads - 1, watch.get()};
  const CrossSegment segment{0, rows, kv.get(), {&capture, 1}};
  queue->CrossAttention({device.Store(queries).get(), 0, rows, width}, {scale, {&segment, 1}},
                        {out.get(), 0, rows, width});
  queue->Download(*out, 0, got);
  queue->Download(*watch, 0, seen);

  const double tolerance = quantized ? 0.02 : 2e-4;
  for (int start = 0; start < rows * width; start += size) {
    const auto at = [&](int position, int i) {
      return both[position * 2 * width + start % width + i];
    };
    std::vector<double> scores(shape.positions);
    for (int p = 0; p < shape.positions; ++p) {
      for (int i = 0; i < size; ++i) scores[p] += scale * queries[start + i] * at(p, i);
    }
    const std::vector<double> weights = Softmax(scores);
    for (int i = 0; i < size; ++i) {
      double sum = 0;
      for (int p = 0; p < shape.positions; ++p) sum += weights[p] * at(p, width + i);
      ASSERT_NEAR(got[start + i], sum, tolerance);
    }
    for (int p = 0; p < shape.positions && start % width == capture.head * size; ++p) {
      ASSERT_NEAR(seen[start / width * shape.positions + p], weights[p],
                  2 * tolerance * weights[p]);
    }
  }
}

TEST(CrossAttention, MatchesPlainSums) {
  for (int seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    CheckRandomAttention(random, seed % 2 == 1);
  }
}

}  // namespace
}  // namespace parley::nn

// Products with tiled weights, against plain sums in double precision.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "nn/cpu/cpu_device.h"
#include "support/random.h"

namespace parley::nn {
namespace {

struct Packed {
  // `values` is padded to whole tiles.
  Packed(TileFormat format, int outputs, int inputs, const std::vector<float>& values)
      : matrix{format, outputs, inputs}, bytes(matrix.bytes()) {
    const size_t tile_size = size_t{kTileOutputs} * inputs;
    for (int tile = 0; tile < matrix.tiles(); ++tile) {
      matrix.PackTile(std::span(values).subspan(tile * tile_size, tile_size),
                      &bytes[tile * matrix.tile_bytes()]);
    }
    matrix.data = bytes.data();
  }

  std::vector<float> Row(int output) const {
    std::vector<float> row(matrix.inputs);
    matrix.UnpackRow(output, row);
    return row;
  }

  TiledMatrix matrix;
  std::vector<std::byte> bytes;
};

TEST(TiledMatrix, KeepsBellShapedWeightsClosely) {
  test::Random random(1);
  constexpr int kInputs = 1000;
  std::vector<float> values(kTileOutputs * kInputs);
  for (float& value : values) {
    for (const float part : random.Reals(8, -1e-4, 1e-4)) value += part;
  }
  std::fill_n(values.begin(), 100, 0.0F);
  // Evenly spaced 4-bit levels give 0.085.
  for (const auto& [format, limit] : {std::pair(TileFormat::kFp32, 0.0),
                                      {TileFormat::kInt8, 0.0065},
                                      {TileFormat::kCoarseInt8, 0.0075},
                                      {TileFormat::kInt4, 0.076}}) {
    const Packed packed(format, kTileOutputs, kInputs, values);
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < values.size();) {
      for (const float value : packed.Row(i / kInputs)) {
        error += std::pow(value - values[i], 2);
        size += std::pow(values[i++], 2);
      }
    }
    EXPECT_LE(std::sqrt(error / size), limit);
  }
}

double Activate(PostOp post_op, double x) {
  if (post_op == PostOp::kRelu) return x > 0 ? x : 0;
  if (post_op == PostOp::kSigmoidGate) return 1 / (1 + std::exp(-x));
  if (post_op == PostOp::kSilu || post_op == PostOp::kSiluGate) return x / (1 + std::exp(-x));
  if (post_op == PostOp::kGelu) return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

void CheckRandomProjection(test::Random& random, TileFormat format, PostOp post_op) {
  const bool gated = IsGate(post_op);
  const int rows = random.Int(1, 20);
  const int inputs = random.Int(1, std::max(200, 3 * GroupSize(format)));
  const int width = random.Int(1, 70);
  const int padded = ((gated ? 2 : 1) * width + kTileOutputs - 1) / kTileOutputs * kTileOutputs;
  const Packed packed(format, gated ? padded : width, inputs,
                      random.Reals(padded * inputs, -0.3, 0.3));
  // Whole numbers lose nothing to the inputs' quantization where each run has one outlier of 127.
  std::vector<float> in(rows * inputs);
  for (size_t i = 0; i < in.size(); ++i) {
    const size_t place = i % inputs % 32;
    in[i] = (place == 0 ? 127 : place == 1 ? 0 : random.Int(-18, 18)) / 64.0F;
  }
  const std::vector<float> bias = random.Reals(padded, -1, 1);
  const std::vector<float> before = random.Reals(rows * width + 1, -1, 1);

  const Device& device = CpuDevice();
  const auto queue = device.NewQueue();
  const auto weights = device.Adopt(packed.matrix);
  const auto out = device.Store(before);
  queue->Project({device.Store(in).get(), 0, rows, inputs},
                 {.weights = weights.get(), .bias = device.Store(bias).get(), .post_op = post_op},
                 {out.get(), 0, rows, width});
  std::vector<float> got(before.size());
  queue->Download(*out, 0, got);

  EXPECT_EQ(got.back(), before.back());
  for (int i = 0; i < rows * width; ++i) {
    const auto sum_of = [&](int output) {
      double sum = bias[output];
      for (int k = 0; const float weight : packed.Row(output))
        sum += weight * in[i / width * inputs + k++];
      return sum;
    };
    const int column = i % width;
    const int gate = column / 16 * kTileOutputs + column % 16;
    double expected = gated ? Activate(post_op, sum_of(gate)) * sum_of(gate + 16) : sum_of(column);
    if (post_op == PostOp::kAdd) {
      expected += before[i];
    } else if (!gated && post_op != PostOp::kStore) {
      expected = Activate(post_op, expected);
    }
    ASSERT_NEAR(got[i], expected, 1e-4 * (1 + std::abs(expected)));
  }
}

TEST(Projection, MatchesPlainSums) {
  for (int seed = 0; seed < 144 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    CheckRandomProjection(random, static_cast<TileFormat>(seed % 4),
                          static_cast<PostOp>(seed / 4 % 9));
  }
}

// Each row's signs are those of one output's weights, or their opposites, so its sum is the
// largest.
TEST(Projection, NeverSaturates) {
  constexpr int kSize = kTileOutputs;
  for (int seed = 0; seed < 40; ++seed) {
    test::Random random(seed);
    std::vector<float> signs(kSize * kSize, seed % 2 == 0 ? 1 : -1);
    for (size_t i = kSize; i < signs.size(); ++i) signs[i] = random.Flip() ? 1 : -1;
    std::vector<float> in = signs;
    const int step = random.Int(1, 8);
    for (size_t i = 0; i < in.size(); ++i) {
      in[i] *= (seed % 4 < 2 ? 1 : -1) * (i / 2 % step == 0 ? random.Real(0.9, 1) : 0);
    }
    const Packed packed(seed < 20 ? TileFormat::kInt8 : TileFormat::kCoarseInt8, kSize, kSize,
                        signs);
    const Device& device = CpuDevice();
    const auto queue = device.NewQueue();
    const auto out = device.Allocate(signs.size());
    queue->Project({device.Store(in).get(), 0, kSize, kSize},
                   {.weights = device.Adopt(packed.matrix).get()}, {out.get(), 0, kSize, kSize});
    std::vector<float> got(signs.size());
    queue->Download(*out, 0, got);
    for (int i = 0; i < kSize * kSize; ++i) {
      const auto row = in.begin() + i / kSize * kSize;
      ASSERT_NEAR(got[i], std::inner_product(row, row + kSize, &signs[i % kSize * kSize], 0.0), 0.5)
          << seed;
    }
  }
}

}  // namespace
}  // namespace parley::nn

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "nn/cpu/cpu_device.h"
#include "nn/cpu/matmul.h"
#include "support/random.h"

namespace parley::test {
namespace {

using nn::WeightType;
using testing::FloatNear;
using testing::Pointwise;
using Floats = std::vector<float>;

const nn::Device& kDevice = nn::CpuDevice();

// Rows that start at random places in one buffer.
struct Scattered {
  Scattered(Random& random, int rows, int row_width, int first_column, float row_scale)
      : values(random.Reals(row_width + 500, -1, 1)),
        buffer(kDevice.Store(values)),
        width(row_width),
        column(first_column),
        scale(row_scale) {
    for (int i = 0; i < rows; ++i) starts.push_back(random.Int(0, 500));
  }
  nn::Rows Range(int first, int count) const {
    return {buffer.get(), std::span(starts).subspan(first, count), width, column, scale};
  }
  float At(int row, int i) const { return scale * values[starts[row] + i]; }

  Floats values;
  std::unique_ptr<nn::Buffer> buffer;
  std::vector<uint32_t> starts;
  int width;
  int column;
  float scale;
};

// A random op: a product if it has weights, else a sum.
class Op {
 public:
  Op(Random& random, int rows, int width) : rows_(rows), width_(width), relu_(random.Flip()) {
    if (random.Flip()) bias_ = random.Reals(width, -1, 1);
    if (random.Flip()) {
      scale_ = random.Reals(width, -1, 1);
      shift_ = random.Reals(width, -1, 1);
    }
    if (random.Flip()) residual_.emplace(random, rows, width, 0, 0.66F);
  }

  void AddPart(Scattered part) { parts_.push_back(std::move(part)); }

  void MakeProduct(Random& random, std::span<const int> part_widths, WeightType type) {
    for (const int width : part_widths) {
      AddPart({random, rows_, width, inputs_, 1});
      inputs_ += width;
    }
    const float size = 1 / std::sqrt(static_cast<float>(inputs_));
    weights_ = random.Reals(inputs_ * width_, -size, size);
    packed_ = kDevice.Pack(weights_, width_, type);
  }

  Floats Run(nn::Queue& queue, int first, int count) const {
    const auto store = [](const Floats& v) { return v.empty() ? nullptr : kDevice.Store(v); };
    const std::array vectors = {store(bias_), store(scale_), store(shift_)};
    const nn::Rows residual = residual_ ? residual_->Range(first, count) : nn::Rows();
    const nn::Epilogue epilogue{vectors[0].get(), relu_, vectors[1].get(), vectors[2].get(),
                                residual_ ? &residual : nullptr};
    std::vector<nn::Rows> parts(parts_.size());
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = parts_[i].Range(first, count);

    constexpr float kFence = 12345;
    Floats out(count * width_ + 2, kFence);
    const auto buffer = kDevice.Store(out);
    const nn::Matrix matrix{buffer.get(), 1, count, width_};
    if (packed_) {
      queue.Product(parts, *packed_, epilogue, matrix);
    } else {
      queue.Sum(parts, epilogue, matrix);
    }
    queue.Download(*buffer, 0, out);
    EXPECT_EQ(out.front(), kFence);
    EXPECT_EQ(out.back(), kFence);
    return {out.begin() + 1, out.end() - 1};
  }

  Floats Reference() const {
    Floats out;
    for (int row = 0; row < rows_; ++row) {
      std::vector<double> in(packed_ ? inputs_ : width_);
      for (const Scattered& part : parts_) {
        for (int i = 0; i < part.width; ++i) in[part.column + i] += part.At(row, i);
      }
      for (int column = 0; column < width_; ++column) {
        double x = packed_ ? 0 : in[column];
        for (int i = 0; i < inputs_; ++i) x += in[i] * weights_[column * inputs_ + i];
        if (!bias_.empty()) x += bias_[column];
        if (relu_) x = std::max(x, 0.0);
        if (!scale_.empty()) x = x * scale_[column] + shift_[column];
        if (residual_) x += residual_->At(row, column);
        out.push_back(static_cast<float>(x));
      }
    }
    return out;
  }

 private:
  int rows_;
  int width_;
  int inputs_ = 0;
  bool relu_;
  std::vector<Scattered> parts_;
  Floats weights_, bias_, scale_, shift_;
  std::unique_ptr<nn::Weights> packed_;
  std::optional<Scattered> residual_;
};

class Products : public testing::TestWithParam<WeightType> {
 protected:
  std::unique_ptr<nn::Queue> queue_ = kDevice.NewQueue();
};

TEST_P(Products, MatchPlainCode) {
  // These weights are spread evenly, which costs 16-bit sums more levels than bell-shaped ones do.
  const float reduced = nn::cpu::HasExactInt8Sums() ? 0.02F : 0.04F;
  const float tolerance = GetParam() == WeightType::kFp32 ? 1e-5F : reduced;
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const int rows = random.Int(1, seed % 5 == 0 ? 200 : 20);
    Op op(random, rows, seed == 0 ? 1 : random.Int(1, 130));
    std::vector<int> widths(random.Int(1, 3));
    for (int& width : widths) width = random.Int(1, seed == 1 ? 1 : 70);
    op.MakeProduct(random, widths, GetParam());
    ASSERT_THAT(op.Run(*queue_, 0, rows), Pointwise(FloatNear(tolerance), op.Reference())) << seed;
  }
}

TEST_P(Products, GiveARowTheSameBitsInAnyCompany) {
  // The shapes of real layers, for which oneDNN picks other kernels, and odd ones.
  const std::vector<std::pair<int, int>> shapes = {
      {1, 1},     {37, 19},    {280, 40},   {80, 512},   {1024, 96},
      {192, 512}, {3072, 160}, {192, 2208}, {320, 1536}, {1500, 7}};
  constexpr int kRows = 110;
  for (const auto& [inputs, outputs] : shapes) {
    Random random(inputs);
    Op op(random, kRows, outputs);
    op.MakeProduct(random, {&inputs, 1}, GetParam());
    const Floats all = op.Run(*queue_, 0, kRows);
    for (int count = 1; count < kRows; count += 7) {
      const int first = random.Int(0, kRows - count);
      const Floats some = op.Run(*queue_, first, count);
      ASSERT_TRUE(std::equal(some.begin(), some.end(), all.begin() + first * outputs))
          << count << " rows, " << inputs << " inputs, " << outputs << " outputs";
    }
  }
}

TEST_P(Products, NeitherSaturateNorDivideByZero) {
  constexpr int kInputs = 1024;
  Floats weights(3 * kInputs, 0);
  std::fill_n(weights.begin(), kInputs, 1);
  std::fill_n(weights.begin() + kInputs, kInputs, -1);
  Floats rows(2 * kInputs, 0);
  std::fill_n(rows.begin(), kInputs, 2);
  const auto in = kDevice.Store(rows);
  const auto out = kDevice.Allocate(6);
  const std::array<uint32_t, 2> starts = {0, kInputs};
  const nn::Rows part{in.get(), starts, kInputs};
  queue_->Product({&part, 1}, *kDevice.Pack(weights, 3, GetParam()), {}, {out.get(), 0, 2, 3});
  Floats result(6);
  queue_->Download(*out, 0, result);
  EXPECT_THAT(result, Pointwise(FloatNear(0.01F), Floats{2048, -2048, 0, 0, 0, 0}));
}

// Every input but one is at the top of its range, and the weights have long runs of one sign.
TEST_P(Products, DoNotOverflowForAnyWeights) {
  constexpr int kInputs = 70;
  constexpr int kOutputs = 300;
  Random random(0);
  Floats weights = random.Reals(kInputs * kOutputs, -0.1F, 1);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] *= i / 47 % 2 == 0 ? 1 : -1;
  Floats row(kInputs, 1);
  row[0] = 0;
  const auto in = kDevice.Store(row);
  const auto out = kDevice.Allocate(kOutputs);
  const std::array<uint32_t, 1> starts{};
  const nn::Rows part{in.get(), starts, kInputs};
  queue_->Product({&part, 1}, *kDevice.Pack(weights, kOutputs, GetParam()), {},
                  {out.get(), 0, 1, kOutputs});
  Floats result(kOutputs);
  queue_->Download(*out, 0, result);
  for (int i = 0; i < kOutputs; ++i) {
    const float* own = &weights[i * kInputs];
    EXPECT_NEAR(result[i], std::accumulate(own + 1, own + kInputs, 0.0F), 0.6) << i;
  }
}

TEST_P(Products, NeverFallBackOnOneDnnsReferenceCode) {
  const WeightType type = nn::cpu::HasExactInt8Sums() ? GetParam() : WeightType::kFp32;
  for (const auto& [inputs, outputs] : {std::pair{37, 19}, {1024, 96}, {192, 2208}}) {
    const nn::cpu::MatMul product(Floats(inputs * outputs).data(), outputs, inputs, type);
    for (int rows = nn::cpu::kRowStep; rows <= nn::cpu::kTileRows; rows += nn::cpu::kRowStep) {
      EXPECT_TRUE(product.IsOptimized(rows)) << rows << " x " << inputs << " x " << outputs;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Nn, Products, testing::Values(WeightType::kFp32, WeightType::kReduced),
                         [](const auto& run) { return run.index == 0 ? "Fp32" : "Int8"; });

TEST(Sums, MatchPlainCode) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const int rows = random.Int(1, 9);
    const int width = random.Int(1, 70);
    Op op(random, rows, width);
    for (int parts = random.Int(1, 4); parts > 0; --parts) {
      const int column = random.Int(0, width - 1);
      op.AddPart({random, rows, random.Int(1, width - column), column, random.Real(-2, 2)});
    }
    ASSERT_THAT(op.Run(*kDevice.NewQueue(), 0, rows), Pointwise(FloatNear(1e-5F), op.Reference()));
  }
}

TEST(RowFunctions, MatchPlainCode) {
  const auto queue = kDevice.NewQueue();
  for (int width = 1; width < 70; ++width) {
    Floats in = Random(width).Reals(3 * width, -200, 100);
    std::fill_n(in.begin(), width, 0);
    Floats normalized;
    Floats logs;
    for (int row = 0; row < 3; ++row) {
      double squares = 1e-30;
      double total = 0;
      const std::span values = std::span(in).subspan(row * width, width);
      for (const double x : values) {
        squares += x * x;
        total += std::exp(x);
      }
      for (const double x : values) {
        normalized.push_back(static_cast<float>(0.5 * x / std::sqrt(squares / width)));
        logs.push_back(static_cast<float>(x - std::log(total)));
      }
    }
    Floats out(in.size());
    const auto buffer = kDevice.Store(in);
    queue->NormalizeRms({buffer.get(), 0, 3, width}, 0.5F);
    queue->Download(*buffer, 0, out);
    ASSERT_THAT(out, Pointwise(FloatNear(1e-5F), normalized));
    queue->Upload(in, *buffer, 0);
    queue->LogSoftmax({buffer.get(), 0, 3, width});
    queue->Download(*buffer, 0, out);
    ASSERT_THAT(out, Pointwise(FloatNear(1e-4F), logs));
  }
}

TEST(Copies, MoveOnlyTheirRanges) {
  const auto from = kDevice.Store(Floats{1, 2, 3, 4});
  const auto to = kDevice.Store(Floats(5, 0));
  const auto queue = kDevice.NewQueue();
  queue->CopyAll(
      std::array<nn::Copy, 2>{{{from.get(), 2, to.get(), 0, 2}, {from.get(), 0, to.get(), 3, 1}}});
  Floats out(5);
  queue->Download(*to, 0, out);
  EXPECT_EQ(out, (Floats{3, 4, 0, 1, 0}));
}

}  // namespace
}  // namespace parley::test

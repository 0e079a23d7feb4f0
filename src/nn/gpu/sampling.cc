// Top-k and top-p without sorting: a threshold is found bit by bit, with one reduction for each.
#include "nn/gpu/sampling.h"

#include <bit>

#include "nn/gpu/gpu_device.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr int kThreads = 1024;
constexpr int kWeightBits = 30;  // of a float from 0 to 1
constexpr uint32_t kNoToken = UINT32_MAX;

// The unnormalized probabilities of all tokens, of which the greatest is 1.
struct WeightRow {
  PARLEY_KERNEL float Total(const ThreadBlock& block) const {
    return block.Sum(count, [&](int i) { return weights[i]; });
  }

  // Keeps the fewest of the likeliest tokens that reach `needed` in number or in weight.
  PARLEY_KERNEL void Keep(const ThreadBlock& block, float needed, bool by_weight) const {
    const auto rank = [&](int i) {
      return Word64{BitsOf(weights[i])} << id_bits | static_cast<uint32_t>(count - 1 - i);
    };
    Word64 lowest = 0;
    for (int bit = kWeightBits + id_bits - 1; bit >= 0; --bit) {
      const Word64 tried = lowest | Word64{1} << bit;
      const float reached = block.Sum(count, [&](int i) {
        return rank(i) < tried ? 0 : by_weight ? weights[i] : 1;
      });
      if (reached >= needed) lowest = tried;
    }
    block.For(count, [&](int i) {
      if (rank(i) < lowest) weights[i] = 0;
    });
  }

  // Inverts the CDF: the token at `point`, which is from 0 to 1.
  PARLEY_KERNEL int Locate(const ThreadBlock& block, float point) const {
    const float total = Total(block);
    point = Min(point * total, FromBits(BitsOf(total) - 1));
    int token = 0;
    for (int bit = id_bits - 1; bit >= 0; --bit) {
      const int tried = token | 1 << bit;
      if (block.Sum(count, [&](int i) { return i < tried ? weights[i] : 0; }) <= point)
        token = tried;
    }
    return token;
  }

  float* weights;
  int count;
  int id_bits;
};

}  // namespace

std::optional<int32_t> Sample(Queue& queue, const Matrix& logits, const SamplingParams& params) {
  StreamContext& context = GpuDevice::ContextOf(queue);
  const float* row = MatrixView(logits).data;
  const int count = logits.width;
  const WeightRow all{context.operands.Get<float>(count), count,
                      static_cast<int>(std::bit_width(static_cast<unsigned>(count)))};
  auto* token = context.results.Get<uint32_t>(1);
  const SamplingParams::Adjustment* adjustments = context.Send(params.adjustments);
  const int adjusted = static_cast<int>(params.adjustments.size());
  const uint32_t* mask = context.Send(params.mask);
  const float temperature = params.temperature;
  const int top_k = params.top_k;
  const float top_p = params.top_p;
  const float min_p = params.min_p;
  const float point = params.point;
  ForEachBlock<kThreads>(
      context.stream(), 1, [=] PARLEY_KERNEL(int, const ThreadBlock& block, NoShared&) {
        float* const values = all.weights;
        block.Once([&] { *token = kNoToken; });
        block.For(count, [&](int i) { values[i] = row[i]; });
        block.For(adjusted, [&](int i) {
          const SamplingParams::Adjustment by = adjustments[i];
          if (by.token >= count) return;
          const float x = values[by.token] + by.bias;
          values[by.token] = (x > 0 ? x / by.divisor : x * by.divisor) - by.penalty;
        });
        const float high = block.Max(count, [&](int i) {
          const bool allowed = mask == nullptr || (mask[i / 32] >> i % 32 & 1) != 0;
          return values[i] = allowed && values[i] > -kInfinity ? Min(values[i], 1e30F) : -kInfinity;
        });
        if (high == -kInfinity) return;
        if (temperature == 0) {
          block.For(count, [&](int i) {
            if (values[i] == high) AtomicMin(*token, static_cast<uint32_t>(i));
          });
          return;
        }
        block.For(count, [&](int i) { values[i] = expf((values[i] - high) / temperature); });
        if (top_k > 0 && top_k < count) all.Keep(block, static_cast<float>(top_k), false);
        if (top_p < 1) all.Keep(block, Max(top_p * all.Total(block), 1.0F), true);
        block.For(count, [&](int i) {
          if (values[i] < min_p) values[i] = 0;
        });
        const int chosen = all.Locate(block, point);
        block.Once([&] { *token = chosen; });
      });
  const uint32_t drawn = context.Fetch(token, 1).front();
  return drawn == kNoToken ? std::nullopt : std::optional(static_cast<int32_t>(drawn));
}

}  // namespace parley::nn::gpu

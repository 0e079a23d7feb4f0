#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "nn/device.h"

namespace parley::nn::gpu {

// How to sample one token. The fields apply in their order, and mean what parley::Sampling's do.
struct SamplingParams {
  // The bias and penalties of one token, which may be listed only once.
  struct Adjustment {
    int32_t token = 0;
    float bias = 0;
    float divisor = 1;  // divides a positive logit, and multiplies a negative one
    float penalty = 0;
  };

  std::span<const Adjustment> adjustments;
  std::span<const uint32_t> mask;  // a bit for each token that is allowed; empty allows all
  float temperature = 1;           // 0 is greedy
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float point = 0;  // uniformly random from 0 to 1: where to cut the CDF
};

// Samples from one row of logits without changing it, and waits. `queue` is a GpuDevice's. Returns
// nullopt if every token is ruled out.
std::optional<int32_t> Sample(Queue& queue, const Matrix& logits, const SamplingParams& params);

}  // namespace parley::nn::gpu

#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "nn/device.h"

namespace parley::nn::gpu {

// How to draw one token. The fields apply in their order, and mean what parley::Sampling's do.
struct Draw {
  // A token may be listed once.
  struct Adjustment {
    int32_t token = 0;
    float bias = 0;
    float divisor = 1;  // of a positive logit; it multiplies a negative one
    float penalty = 0;
  };

  std::span<const Adjustment> adjustments;
  std::span<const uint32_t> mask;  // a bit for each token that is allowed; empty allows all
  float temperature = 1;           // 0 is greedy
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float point = 0;  // a random number from 0 to 1
};

// Draws from one row, which it leaves as it is, and waits. `queue` is a GpuDevice's. Gives nothing
// if no token is possible.
std::optional<int32_t> Sample(Queue& queue, const Matrix& logits, const Draw& draw);

}  // namespace parley::nn::gpu

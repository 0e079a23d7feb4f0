// Vectorized passes over a row of logits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace parley::transformer {

// Turns NaN into minus infinity and plus infinity into a finite number, and returns the greatest.
float CleanAndMax(std::span<float> values);

// The first index of `value`, or the size.
size_t IndexOf(std::span<const float> values, float value);

// Sets each value whose bit is clear to minus infinity.
void ApplyMask(std::span<const uint32_t> mask, std::span<float> values);

// Writes exp((value - max) * scale), which may be in place, and returns the sum.
float Exponentiate(std::span<const float> values, float max, float scale, float* out);

// The log of the sum of their exponentials. It cleans them as CleanAndMax does.
float LogSum(std::span<float> logits);

struct TokenValue {
  float value;
  int32_t id;
};

// Replaces `out` with the values that reach `threshold`, in the order of their ids.
void CollectFrom(std::span<const float> values, float threshold, std::vector<TokenValue>& out);

}  // namespace parley::transformer

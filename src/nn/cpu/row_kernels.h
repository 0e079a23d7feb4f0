// Vector code for single rows, dispatched to the best instruction set at run time.
#pragma once

#include <cstdint>
#include <span>

namespace parley::nn::cpu {

// A quantized value q stands for low + q * step.
struct RowScale {
  float low = 0;
  float step = 1;
};

// Quantizes the concatenated parts to uint8, with one scale that covers their range.
RowScale QuantizeRow(std::span<const std::span<const float>> parts, uint8_t* out);

// Null pointers leave a stage out.
struct RowEpilogue {
  const float* bias = nullptr;
  bool relu = false;
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* residual = nullptr;
  float residual_scale = 1;
};

// `in` may be `out`.
void FinishRow(const float* in, const RowEpilogue& epilogue, std::span<float> out);

// For the integer sums of a quantized row. `weight_steps` and `weight_sums` are the scale and the
// sum of each output's weights.
void FinishQuantizedRow(const int32_t* in, RowScale scale, const float* weight_steps,
                        const float* weight_sums, const RowEpilogue& epilogue,
                        std::span<float> out);

// out += scale * in
void AddScaled(const float* in, float scale, std::span<float> out);

void NormalizeRms(std::span<float> row, float target_rms);
void LogSoftmax(std::span<float> row);

}  // namespace parley::nn::cpu

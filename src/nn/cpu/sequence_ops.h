// Convolution and recurrence.
#pragma once

#include "nn/device.h"
#include "nn/parallel.h"

namespace parley::nn::cpu {

void Convolve(const Matrix& in, const DepthwiseConvolution& op, const Matrix& out,
              Parallel& parallel);

void Lstm(const Matrix& gates, const Matrix& cells, const Matrix& out);

}  // namespace parley::nn::cpu

#pragma once

#include "nn/device.h"
#include "nn/parallel.h"

namespace parley::nn::cpu {

// See Queue::Attend. Each query's sums run in the order of the positions, whatever its neighbours.
void Attend(const Matrix& in, const Attention& op, const Matrix& out, Parallel& parallel);

}  // namespace parley::nn::cpu

#pragma once

#include "nn/device.h"
#include "nn/parallel.h"

namespace parley::nn::cpu {

// See Queue::PagedAttention. Each query's sums run in the order of the positions, whatever its
// neighbours.
void PagedAttention(const Matrix& in, const PagedAttentionOp& op, const Matrix& out,
                    Parallel& parallel);

}  // namespace parley::nn::cpu

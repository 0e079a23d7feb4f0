// Products with tiled weights. Each output sums its groups in the same order whatever the number
// of rows, so a row's result is the same in any batch.
#pragma once

#include <hwy/aligned_allocator.h>

#include <cstddef>

#include "nn/device.h"
#include "nn/parallel.h"
#include "nn/tiled_matrix.h"

namespace parley::nn::cpu {

struct ProjectionTask {
  const Matrix& in;
  const Projection& op;
  const TiledMatrix& weights;
  const Matrix& out;
  Parallel& parallel;
  hwy::AlignedVector<std::byte>& scratch;
};

void Project(const ProjectionTask& task);

void Normalize(const Matrix& rows, const Norm& norm);

// Adds the normalized rows to `out`, and overwrites `in`.
void AddNormalized(const Matrix& in, const Norm& norm, const Matrix& out);

}  // namespace parley::nn::cpu

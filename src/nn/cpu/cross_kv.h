// Each head's keys and values are two tiled matrices, so both products of attention run on the
// kernels of a projection: the keys have an output for each position, and the values an input.
#pragma once

#include <hwy/aligned_allocator.h>

#include <cstddef>
#include <new>
#include <vector>

#include "nn/device.h"
#include "nn/parallel.h"
#include "nn/tiled_matrix.h"

namespace parley::nn::cpu {

struct CpuCrossKv final : CrossKv {
  explicit CpuCrossKv(const CrossKvShape& kv_shape)
      : shape(kv_shape),
        keys{shape.quantized ? TileFormat::kInt8 : TileFormat::kFp32, shape.positions,
             shape.head_size},
        values{keys.format, shape.head_size, shape.positions},
        bytes(hwy::AllocateAligned<std::byte>(shape.heads * (keys.bytes() + values.bytes()))),
        value_means(size_t{1} * shape.heads * shape.head_size) {
    if (bytes == nullptr) throw std::bad_alloc();
  }

  std::byte* Keys(int head) const { return &bytes[head * (keys.bytes() + values.bytes())]; }
  std::byte* Values(int head) const { return Keys(head) + keys.bytes(); }

  const CrossKvShape shape;
  const TiledMatrix keys, values;  // the layout of one head, without data
  const hwy::AlignedFreeUniquePtr<std::byte[]> bytes;
  // Keys and values are stored minus their mean over the positions, which would otherwise use up
  // much of int8's range. The keys' mean is not needed again, since softmax ignores it.
  std::vector<float> value_means;
};

void StoreCrossKv(const Matrix& keys, const Matrix& values, CpuCrossKv& kv, Parallel& parallel);

void CrossAttention(const Matrix& queries, const CrossAttentionOp& op, const Matrix& out,
                    Parallel& parallel);

}  // namespace parley::nn::cpu

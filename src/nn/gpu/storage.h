// The GPU's implementations of nn's opaque types, and their views for kernels.
#pragma once

#include <cmath>
#include <cstddef>

#include "nn/device.h"
#include "nn/gpu/kernel.h"
#include "nn/gpu/stream_context.h"

namespace parley::nn::gpu {

class GpuBuffer final : public Buffer {
 public:
  GpuBuffer(const Processor& processor, size_t size)
      : allocation_(processor.Allocate(size * sizeof(float))), size_(size) {}

  size_t size() const override { return size_; }
  float* data() const { return reinterpret_cast<float*>(allocation_.get()); }

 private:
  Allocation allocation_;
  size_t size_;
};

inline float* Data(const Buffer* buffer) {
  return buffer == nullptr ? nullptr : static_cast<const GpuBuffer*>(buffer)->data();
}

struct GpuArray {
  GpuArray(const Processor& processor, size_t count, bool half)
      : allocation(processor.Allocate(Elements::Bytes(count, half))),
        elements{allocation.get(), half} {}

  Allocation allocation;
  Elements elements;
};

// [output][input], both padded with zeros.
struct GpuWeights final : Weights {
  static int Padded(int size) {
    return (size + MatrixProduct::kAlignment - 1) & -MatrixProduct::kAlignment;
  }

  GpuWeights(const Processor& processor, int output_count, int input_count, bool half)
      : outputs(Padded(output_count)),
        inputs(Padded(input_count)),
        array(processor, size_t{1} * outputs * inputs, half) {}

  // Operands returns scratch memory for `rows` of input, and Multiply their product.
  Elements Operands(StreamContext& context, int rows) const {
    const bool half = array.elements.half;
    return {context.operands.Get<std::byte>(Elements::Bytes(size_t{1} * rows * inputs, half)),
            half};
  }
  const float* Multiply(StreamContext& context, Elements in, int rows) const {
    auto* out = context.results.Get<float>(size_t{1} * rows * outputs);
    context.stream().Multiply({in.data, array.elements.data, in.half, out, rows, outputs, inputs});
    return out;
  }

  int outputs;
  int inputs;
  GpuArray array;
};

// Keys are [dimension][position] and values [position][dimension], so that adjacent threads read
// adjacent memory in both products of attention. A page has them for each layer and head.
struct GpuKvPages final : KvPages {
  static size_t PageSize(const KvShape& shape) {
    return size_t{2} * kPageTokens * shape.head_size * shape.heads * shape.layers;
  }

  GpuKvPages(const Processor& processor, const KvShape& kv, int pages)
      : shape(kv), array(processor, PageSize(kv) * pages, kv.reduced) {}

  KvShape shape;
  GpuArray array;
};

// Laid out as a single page of one layer that holds all positions.
struct GpuCrossKv final : CrossKv {
  GpuCrossKv(const Processor& processor, const CrossKvShape& kv)
      : shape(kv),
        array(processor, size_t{2} * shape.positions * shape.heads * shape.head_size,
              shape.quantized) {}

  CrossKvShape shape;
  GpuArray array;
};

struct MatrixView {
  explicit MatrixView(const Matrix& matrix)
      : data(Data(matrix.buffer) + matrix.start), width(matrix.width), step(matrix.step()) {}

  PARLEY_KERNEL float* Row(size_t row) const { return data + row * step; }

  float* data;
  int width;
  int step;
};

struct NormView {
  // Value i of a row, once normalized.
  struct OfRow {
    PARLEY_KERNEL float operator()(int i) const {
      if (weights == nullptr) return row[i];
      return (row[i] - centre) * factor * weights[i] + (bias == nullptr ? 0 : bias[i]);
    }

    const float *row, *weights, *bias;
    float centre;
    float factor;
  };

  explicit NormView(const Norm& norm)
      : weights(Data(norm.weights)), bias(Data(norm.bias)), epsilon(norm.epsilon) {}

  PARLEY_KERNEL OfRow Measure(const ThreadBlock& block, const float* row, int width) const {
    if (weights == nullptr) return {row, nullptr, nullptr, 0, 1};
    const auto size = static_cast<float>(width);
    const float centre =
        bias == nullptr ? 0 : block.Sum(width, [&](int i) { return row[i]; }) / size;
    const float squares =
        block.Sum(width, [&](int i) { return (row[i] - centre) * (row[i] - centre); });
    return {row, weights, bias, centre, 1 / sqrtf(squares / size + epsilon)};
  }

  const float* weights;
  const float* bias;
  float epsilon;
};

}  // namespace parley::nn::gpu

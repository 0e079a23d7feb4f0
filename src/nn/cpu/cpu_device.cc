#include "nn/cpu/cpu_device.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "nn/cpu/attention.h"
#include "nn/cpu/cpu_buffer.h"
#include "nn/cpu/cross_kv.h"
#include "nn/cpu/int16_matmul.h"
#include "nn/cpu/kv_pages.h"
#include "nn/cpu/matmul.h"
#include "nn/cpu/projection.h"
#include "nn/cpu/row_kernels.h"
#include "nn/cpu/sequence_ops.h"

namespace parley::nn {
namespace {

using cpu::CpuBuffer;
using cpu::Data;
using cpu::Row;

std::span<const float> Row(const Rows& rows, int index) {
  return {Data(rows.buffer) + rows.starts[index], static_cast<size_t>(rows.width)};
}

cpu::RowEpilogue ForRow(const Epilogue& epilogue, int index) {
  cpu::RowEpilogue row{Data(epilogue.bias), epilogue.relu, Data(epilogue.scale),
                       Data(epilogue.shift)};
  if (epilogue.residual != nullptr) {
    row.residual = Row(*epilogue.residual, index).data();
    row.residual_scale = epilogue.residual->scale;
  }
  return row;
}

float FactorForInt8(std::span<const float> weights) {
  float largest = 1e-30F;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));
  return 127 / largest;
}

struct CpuWeights final : Weights {
  CpuWeights(std::span<const float> matrix, int outputs, WeightType weight_type)
      : type(weight_type), inputs(matrix.size() / outputs) {
    if (type == WeightType::kFp32) {
      product.emplace(matrix.data(), outputs, static_cast<int>(inputs), type);
    } else if (cpu::HasExactInt8Sums()) {
      product.emplace(Quantize(matrix, FactorForInt8).data(), outputs, static_cast<int>(inputs),
                      type);
    } else {
      int16_product.emplace(Quantize(matrix, cpu::Int16MatMul::LargestFactor), outputs);
    }
  }

  std::vector<int8_t> Quantize(std::span<const float> matrix,
                               float (*factor_for)(std::span<const float>)) {
    std::vector<int8_t> levels(matrix.size());
    for (size_t start = 0; start < matrix.size(); start += inputs) {
      const float factor = factor_for(matrix.subspan(start, inputs));
      int sum = 0;
      float cross = 0;
      int64_t squares = 0;
      for (size_t i = start; i < start + inputs; ++i) {
        levels[i] = static_cast<int8_t>(matrix[i] * factor + std::copysign(0.5F, matrix[i]));
        sum += levels[i];
        cross += matrix[i] * levels[i];
        squares += levels[i] * levels[i];
      }
      steps.push_back(cross / static_cast<float>(std::max<int64_t>(squares, 1)));  // least squares
      sums.push_back(static_cast<float>(sum) * steps.back());
    }
    return levels;
  }

  WeightType type;
  size_t inputs;
  hwy::AlignedVector<float> steps;
  hwy::AlignedVector<float> sums;
  // It has one of these.
  std::optional<cpu::MatMul> product;
  std::optional<cpu::Int16MatMul> int16_product;
};

struct TiledWeights final : Weights {
  explicit TiledWeights(const TiledMatrix& tiled) : matrix(tiled) {}
  TiledMatrix matrix;
};

template <typename T>
T* Tile(hwy::AlignedVector<T>& storage, size_t width) {
  if (storage.size() < cpu::kTileRows * width) storage.resize(cpu::kTileRows * width);
  return storage.data();
}

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(Parallel* threads) : threads_(threads != nullptr ? *threads : alone_) {}

  void Wait() override {}

  void Upload(std::span<const float> from, Buffer& to, size_t start) override {
    std::ranges::copy(from, Data(&to) + start);
  }

  void Download(const Buffer& from, size_t start, std::span<float> to) override {
    std::copy_n(Data(&from) + start, to.size(), to.begin());
  }

  void CopyAll(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) {
      std::copy_n(Data(copy.from) + copy.from_start, copy.count, Data(copy.to) + copy.to_start);
    }
  }

  void Product(std::span<const Rows> parts, const Weights& weights, const Epilogue& epilogue,
               const Matrix& out) override {
    const auto& packed = static_cast<const CpuWeights&>(weights);
    for (int first = 0; first < out.rows; first += cpu::kTileRows) {
      const int count = std::min(cpu::kTileRows, out.rows - first);
      if (packed.type == WeightType::kReduced) {
        Int8Tile(parts, packed, epilogue, out, first, count);
      } else {
        Fp32Tile(parts, packed, epilogue, out, first, count);
      }
    }
  }

  void Sum(std::span<const Rows> parts, const Epilogue& epilogue, const Matrix& out) override {
    for (int i = 0; i < out.rows; ++i) {
      const std::span<float> row = Row(out, i);
      std::ranges::fill(row, 0.0F);
      for (const Rows& part : parts) {
        cpu::AddScaled(Row(part, i).data(), part.scale, row.subspan(part.column, part.width));
      }
      cpu::FinishRow(row.data(), ForRow(epilogue, i), row);
    }
  }

  void NormalizeRms(const Matrix& rows, float target_rms) override {
    for (int i = 0; i < rows.rows; ++i) cpu::NormalizeRms(Row(rows, i), target_rms);
  }

  void LogSoftmax(const Matrix& rows) override {
    for (int i = 0; i < rows.rows; ++i) cpu::LogSoftmax(Row(rows, i));
  }

  void Embed(const Weights& table, std::span<const int32_t> ids, float scale,
             const Matrix& out) override {
    for (int i = 0; i < out.rows; ++i) {
      static_cast<const TiledWeights&>(table).matrix.UnpackRow(ids[i], Row(out, i));
      for (float& value : Row(out, i)) value *= scale;
    }
  }

  void Project(const Matrix& in, const Projection& op, const Matrix& out) override {
    const TiledMatrix& weights = static_cast<const TiledWeights*>(op.weights)->matrix;
    cpu::Project({in, op, weights, out, threads_, projection_inputs_});
  }

  void AddNormalized(const Matrix& in, const Norm& norm, const Matrix& out) override {
    cpu::AddNormalized(in, norm, out);
  }

  void Normalize(const Matrix& rows, const Norm& norm) override { cpu::Normalize(rows, norm); }

  void PagedAttention(const Matrix& in, const PagedAttentionOp& op, const Matrix& out) override {
    cpu::PagedAttention(in, op, out, threads_);
  }

  void CopyPage(KvPages& pages, int from, int to) override {
    static_cast<cpu::CpuKvPages&>(pages).Copy(from, to);
  }

  void StoreCrossKv(const Matrix& keys, const Matrix& values, CrossKv& kv) override {
    cpu::StoreCrossKv(keys, values, static_cast<cpu::CpuCrossKv&>(kv), threads_);
  }

  void CrossAttention(const Matrix& queries, const CrossAttentionOp& op,
                      const Matrix& out) override {
    cpu::CrossAttention(queries, op, out, threads_);
  }

  void Convolve(const Matrix& in, const DepthwiseConvolution& op, const Matrix& out) override {
    cpu::Convolve(in, op, out, threads_);
  }

  void Lstm(const Matrix& gates, const Matrix& cells, const Matrix& out) override {
    cpu::Lstm(gates, cells, out);
  }

 private:
  // Where a tile's sums go. The output itself is best for the cache, but the kernel writes whole
  // multiples of kRowStep rows.
  float* SumsFor(const Matrix& out, int first, int count) {
    return count % cpu::kRowStep == 0 ? Row(out, first).data() : Tile(sums_, out.width);
  }

  void Fp32Tile(std::span<const Rows> parts, const CpuWeights& weights, const Epilogue& epilogue,
                const Matrix& out, int first, int count) {
    float* in = Tile(floats_in_, weights.inputs);
    float* sums = SumsFor(out, first, count);
    for (int i = 0; i < count; ++i) {
      for (const Rows& part : parts) {
        std::ranges::copy(Row(part, first + i), in + i * weights.inputs + part.column);
      }
    }
    weights.product->Run(in, count, sums, context_);
    for (int i = first; i < first + count; ++i, sums += out.width) {
      cpu::FinishRow(sums, ForRow(epilogue, i), Row(out, i));
    }
  }

  void Int8Tile(std::span<const Rows> parts, const CpuWeights& weights, const Epilogue& epilogue,
                const Matrix& out, int first, int count) {
    static_assert(cpu::kTileRows >= cpu::Int16MatMul::kRun, "one more column is room enough");
    uint8_t* in = Tile(levels_in_, weights.inputs + 1);
    auto* sums = reinterpret_cast<int32_t*>(SumsFor(out, first, count));
    std::array<cpu::RowScale, cpu::kTileRows> scales;
    pieces_.resize(parts.size());
    for (int i = 0; i < count; ++i) {
      for (size_t p = 0; p < parts.size(); ++p) pieces_[p] = Row(parts[p], first + i);
      scales[i] = cpu::QuantizeRow(pieces_, in + i * weights.inputs);
    }
    if (weights.product) {
      weights.product->Run(in, count, sums, context_);
    } else {
      weights.int16_product->Run(in, count, sums);
    }
    for (int i = 0; i < count; ++i, sums += out.width) {
      cpu::FinishQuantizedRow(sums, scales[i], weights.steps.data(), weights.sums.data(),
                              ForRow(epilogue, first + i), Row(out, first + i));
    }
  }

  Parallel alone_;
  Parallel& threads_;
  hwy::AlignedVector<std::byte> projection_inputs_;
  cpu::MatMulContext context_;
  hwy::AlignedVector<float> floats_in_;
  hwy::AlignedVector<float> sums_;
  hwy::AlignedVector<uint8_t> levels_in_;
  std::vector<std::span<const float>> pieces_;
};

class Cpu final : public Device {
 public:
  std::unique_ptr<Buffer> Allocate(size_t size) const override {
    return std::make_unique<CpuBuffer>(size);
  }
  std::unique_ptr<Weights> Pack(std::span<const float> matrix, int outputs,
                                WeightType type) const override {
    return std::make_unique<CpuWeights>(matrix, outputs, type);
  }
  std::unique_ptr<Weights> Adopt(const TiledMatrix& matrix) const override {
    return std::make_unique<TiledWeights>(matrix);
  }
  size_t PageBytes(const KvShape& shape) const override {
    return cpu::CpuKvPages::PageBytes(shape);
  }
  std::unique_ptr<KvPages> AllocatePages(const KvShape& shape, int pages) const override {
    return std::make_unique<cpu::CpuKvPages>(shape, pages);
  }
  std::unique_ptr<CrossKv> AllocateCrossKv(const CrossKvShape& shape) const override {
    return std::make_unique<cpu::CpuCrossKv>(shape);
  }
  std::unique_ptr<Queue> NewSharedQueue(Parallel* threads) const override {
    return std::make_unique<CpuQueue>(threads);
  }
};

}  // namespace

const Device& CpuDevice() {
  static const auto* const device = new Cpu;
  return *device;
}

}  // namespace parley::nn

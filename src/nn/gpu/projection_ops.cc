#include "nn/gpu/ops.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr int kRowThreads = 256;
// A matrix is uploaded in pieces of this size, so that staging takes little device memory.
constexpr size_t kUploadBytes = size_t{16} << 20;

PARLEY_KERNEL float Activate(PostOp post_op, float x) {
  switch (post_op) {
    case PostOp::kRelu:
      return Max(x, 0.0F);
    case PostOp::kSigmoidGate:
      return 1 / (1 + expf(-x));
    case PostOp::kSilu:
    case PostOp::kSiluGate:
      return x / (1 + expf(-x));
    case PostOp::kGelu:
      return x * (1 + erff(x * 0.707106781F)) / 2;
    case PostOp::kGeluGate:
    case PostOp::kGeluTanh:
      return x * (1 + tanhf(0.797884561F * (x + 0.044715F * x * x * x))) / 2;
    default:
      return x;
  }
}

}  // namespace

std::unique_ptr<Weights> Adopt(StreamContext& context, const TiledMatrix& matrix) {
  if (matrix.format != TileFormat::kFp32) throw Fault("a GPU takes no quantized weights");
  auto weights = std::make_unique<GpuWeights>(context.processor(), matrix.tiles() * kTileOutputs,
                                              matrix.inputs, matrix.half);
  const Elements to = weights->array.elements;
  const size_t inputs = weights->inputs;
  const size_t tile_size = matrix.tile_bytes() / sizeof(float);
  const size_t tiles = matrix.tiles();
  const size_t at_once = Max<size_t>(1, kUploadBytes / matrix.tile_bytes());
  for (size_t first = 0; first < tiles; first += at_once) {
    const size_t count = Min(at_once, tiles - first);
    auto* from = context.operands.Get<float>(count * tile_size);
    context.Upload({matrix.data + first * matrix.tile_bytes(), count * matrix.tile_bytes()}, from);
    ForEach(context.stream(), count * kTileOutputs * inputs, [=] PARLEY_KERNEL(size_t i) {
      const size_t output = i / inputs;
      to.Set(first * kTileOutputs * inputs + i,
             from[output / kTileOutputs * tile_size + i % inputs * kTileOutputs +
                  output % kTileOutputs]);
    });
  }
  return weights;
}

void Embed(StreamContext& context, const Weights& table, std::span<const int32_t> ids, float scale,
           const Matrix& out) {
  const Elements rows = static_cast<const GpuWeights&>(table).array.elements;
  const size_t step = static_cast<const GpuWeights&>(table).inputs;
  const int32_t* chosen = context.Send(ids);
  const MatrixView to(out);
  ForEach(context.stream(), size_t{1} * out.rows * out.width, [=] PARLEY_KERNEL(size_t i) {
    const size_t row = i / to.width;
    to.Row(row)[i % to.width] = scale * rows.Get(chosen[row] * step + i % to.width);
  });
}

void Project(StreamContext& context, const Matrix& in, const Projection& op, const Matrix& out) {
  if (in.rows == 0) return;
  const auto& weights = *static_cast<const GpuWeights*>(op.weights);
  const Elements operands = weights.Operands(context, in.rows);
  const int inputs = weights.inputs;
  const MatrixView from(in);
  const NormView norm(op.norm);
  ForEachBlock<kRowThreads>(
      context.stream(), in.rows, [=] PARLEY_KERNEL(int row, const ThreadBlock& block, NoShared&) {
        const NormView::OfRow value = norm.Measure(block, from.Row(row), from.width);
        block.For(inputs, [&](int i) {
          operands.Set(size_t{1} * row * inputs + i, i < from.width ? value(i) : 0);
        });
      });
  const float* sums = weights.Multiply(context, operands, in.rows);
  const size_t outputs = weights.outputs;
  const float* bias = Data(op.bias);
  const PostOp post_op = op.post_op;
  const MatrixView to(out);
  ForEach(context.stream(), size_t{1} * in.rows * out.width, [=] PARLEY_KERNEL(size_t i) {
    constexpr size_t kGates = kTileOutputs / 2;
    const size_t row = i / to.width;
    const size_t column = i % to.width;
    const auto sum = [&](size_t output) {
      return sums[row * outputs + output] + (bias == nullptr ? 0 : bias[output]);
    };
    float& result = to.Row(row)[column];
    if (IsGate(post_op)) {
      const size_t gate = column / kGates * kTileOutputs + column % kGates;
      result = Activate(post_op, sum(gate)) * sum(gate + kGates);
    } else {
      result = Activate(post_op, sum(column)) + (post_op == PostOp::kAdd ? result : 0);
    }
  });
}

void Normalize(StreamContext& context, const Matrix& in, const Norm& norm, bool add,
               const Matrix& out) {
  const MatrixView from(in);
  const MatrixView to(out);
  const NormView view(norm);
  ForEachBlock<kRowThreads>(
      context.stream(), in.rows, [=] PARLEY_KERNEL(int row, const ThreadBlock& block, NoShared&) {
        const NormView::OfRow value = view.Measure(block, from.Row(row), from.width);
        float* const sums = to.Row(row);
        block.For(from.width, [&](int i) { sums[i] = value(i) + (add ? sums[i] : 0); });
      });
}

}  // namespace parley::nn::gpu

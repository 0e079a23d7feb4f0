#include "nn/gpu/ops.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr int kRowThreads = 256;

PARLEY_KERNEL float Sigmoid(float x) { return 1 / (1 + expf(-x)); }

}  // namespace

void Convolve(StreamContext& context, const Matrix& in, const DepthwiseConvolution& op,
              const Matrix& out) {
  const int32_t* sources = context.Send(op.sources);
  const float* weights = Data(op.weights);
  const float* bias = Data(op.bias);
  const int taps = op.taps;
  const bool silu = op.silu;
  const NormView norm(op.norm);
  const MatrixView from(in);
  const MatrixView to(out);
  ForEachBlock<kRowThreads>(
      context.stream(), out.rows, [=] PARLEY_KERNEL(int row, const ThreadBlock& block, NoShared&) {
        float* const sums = to.Row(row);
        block.For(to.width, [&](int i) {
          float sum = bias[i];
          for (int tap = 0; tap < taps; ++tap) {
            const int32_t source = sources[size_t{1} * row * taps + tap];
            if (source >= 0) sum += from.Row(source)[i] * weights[tap * to.width + i];
          }
          sums[i] = sum;
        });
        const NormView::OfRow value = norm.Measure(block, sums, to.width);
        block.For(to.width, [&](int i) { sums[i] = value(i) * (silu ? Sigmoid(value(i)) : 1); });
      });
}

void Lstm(StreamContext& context, const Matrix& gates, const Matrix& cells, const Matrix& out) {
  const MatrixView gate_rows(gates);
  const MatrixView cell_rows(cells);
  const MatrixView to(out);
  ForEach(context.stream(), size_t{1} * out.rows * out.width, [=] PARLEY_KERNEL(size_t i) {
    const size_t size = to.width;
    const float* const sums = gate_rows.Row(i / size) + i % size;
    float& cell = cell_rows.Row(i / size)[i % size];
    cell = Sigmoid(sums[0]) * tanhf(sums[2 * size]) + Sigmoid(sums[size]) * cell;
    to.Row(i / size)[i % size] = Sigmoid(sums[3 * size]) * tanhf(cell);
  });
}

}  // namespace parley::nn::gpu

#include <vector>

#include "nn/gpu/ops.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr int kRowLanes = 128;

struct RowsView {
  PARLEY_KERNEL float At(size_t row, int i) const { return scale * data[starts[row] + i]; }

  const float* data;
  const uint32_t* starts;
  int width;
  int column;
  float scale;
};

RowsView Send(Pipe& pipe, const Rows& rows, int count) {
  return {Data(rows.buffer), pipe.Send(rows.starts.first(count)), rows.width, rows.column,
          rows.scale};
}

// The sum of the parts, each in its own columns.
struct PartsView {
  PartsView(Pipe& pipe, std::span<const Rows> all, int rows) : count(static_cast<int>(all.size())) {
    std::vector<RowsView> views;
    for (const Rows& part : all) views.push_back(Send(pipe, part, rows));
    parts = pipe.Send(views);
  }

  PARLEY_KERNEL float At(size_t row, int column) const {
    float sum = 0;
    for (int p = 0; p < count; ++p) {
      const int i = column - parts[p].column;
      if (i >= 0 && i < parts[p].width) sum += parts[p].At(row, i);
    }
    return sum;
  }

  const RowsView* parts;
  int count;
};

struct EpilogueView {
  EpilogueView(Pipe& pipe, const Epilogue& epilogue, int rows)
      : bias(Data(epilogue.bias)),
        scale(Data(epilogue.scale)),
        shift(Data(epilogue.shift)),
        relu(epilogue.relu),
        residual(epilogue.residual == nullptr ? RowsView{} : Send(pipe, *epilogue.residual, rows)) {
  }

  PARLEY_KERNEL float Apply(float x, size_t row, int column) const {
    if (bias != nullptr) x += bias[column];
    if (relu) x = Greater(x, 0.0F);
    if (scale != nullptr) x = x * scale[column] + shift[column];
    return residual.data == nullptr ? x : x + residual.At(row, column);
  }

  const float *bias, *scale, *shift;
  bool relu;
  RowsView residual;
};

struct CopyView {
  const float* from;
  float* to;
  int count;
};

}  // namespace

std::unique_ptr<Weights> Pack(Pipe& pipe, std::span<const float> matrix, int outputs, bool half) {
  const size_t inputs = matrix.size() / outputs;
  auto weights =
      std::make_unique<GpuWeights>(pipe.processor(), outputs, static_cast<int>(inputs), half);
  const GpuBuffer plain(pipe.processor(), matrix.size());
  float* const from = plain.data();
  pipe.Upload(std::as_bytes(matrix), from);
  const Elements to = weights->array.elements;
  const size_t width = weights->inputs;
  const size_t rows = outputs;
  ForEach(pipe.stream(), weights->outputs * width, [=] PARLEY_KERNEL(size_t i) {
    const size_t row = i / width;
    to.Set(i, row < rows && i % width < inputs ? from[row * inputs + i % width] : 0);
  });
  return weights;
}

void CopyAll(Pipe& pipe, std::span<const Copy> copies) {
  std::vector<CopyView> views;
  views.reserve(copies.size());
  for (const Copy& copy : copies) {
    views.push_back({Data(copy.from) + copy.from_start, Data(copy.to) + copy.to_start,
                     static_cast<int>(copy.count)});
  }
  const CopyView* all = pipe.Send(views);
  ForEachTeam<kRowLanes>(pipe.stream(), static_cast<int>(views.size()),
                         [=] PARLEY_KERNEL(int index, const Team& team, Nothing&) {
                           const CopyView copy = all[index];
                           team.For(copy.count, [&](int i) { copy.to[i] = copy.from[i]; });
                         });
}

void Product(Pipe& pipe, std::span<const Rows> parts, const Weights& weights,
             const Epilogue& epilogue, const Matrix& out) {
  if (out.rows == 0) return;
  const auto& packed = static_cast<const GpuWeights&>(weights);
  const PartsView in(pipe, parts, out.rows);
  const EpilogueView finish(pipe, epilogue, out.rows);
  const Elements operands = packed.Operands(pipe, out.rows);
  const int inputs = packed.inputs;
  ForEachTeam<kRowLanes>(
      pipe.stream(), out.rows, [=] PARLEY_KERNEL(int row, const Team& team, Nothing&) {
        team.For(inputs, [&](int i) { operands.Set(size_t{1} * row * inputs + i, in.At(row, i)); });
      });
  const float* sums = packed.Multiply(pipe, operands, out.rows);
  const size_t outputs = packed.outputs;
  const MatrixView to(out);
  ForEachTeam<kRowLanes>(
      pipe.stream(), out.rows, [=] PARLEY_KERNEL(int row, const Team& team, Nothing&) {
        team.For(to.width,
                 [&](int i) { to.Row(row)[i] = finish.Apply(sums[row * outputs + i], row, i); });
      });
}

void Sum(Pipe& pipe, std::span<const Rows> parts, const Epilogue& epilogue, const Matrix& out) {
  const PartsView in(pipe, parts, out.rows);
  const EpilogueView finish(pipe, epilogue, out.rows);
  const MatrixView to(out);
  ForEachTeam<kRowLanes>(
      pipe.stream(), out.rows, [=] PARLEY_KERNEL(int row, const Team& team, Nothing&) {
        team.For(to.width, [&](int i) { to.Row(row)[i] = finish.Apply(in.At(row, i), row, i); });
      });
}

void NormalizeRms(Pipe& pipe, const Matrix& rows, float target_rms) {
  const MatrixView all(rows);
  ForEachTeam<kRowLanes>(
      pipe.stream(), rows.rows, [=] PARLEY_KERNEL(int index, const Team& team, Nothing&) {
        float* const row = all.Row(index);
        const float squares = team.Sum(all.width, [&](int i) { return row[i] * row[i]; });
        const float factor =
            target_rms / sqrtf(Greater(squares / static_cast<float>(all.width), 0x1p-66F));
        team.For(all.width, [&](int i) { row[i] *= factor; });
      });
}

void LogSoftmax(Pipe& pipe, const Matrix& rows) {
  const MatrixView all(rows);
  ForEachTeam<kRowLanes>(
      pipe.stream(), rows.rows, [=] PARLEY_KERNEL(int index, const Team& team, Nothing&) {
        float* const row = all.Row(index);
        const float high = team.Max(all.width, [&](int i) { return row[i]; });
        const float total =
            high + logf(team.Sum(all.width, [&](int i) { return expf(row[i] - high); }));
        team.For(all.width, [&](int i) { row[i] -= total; });
      });
}

}  // namespace parley::nn::gpu

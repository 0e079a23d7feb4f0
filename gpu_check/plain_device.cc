#include "plain_device.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <tuple>
#include <vector>

namespace parley::check {
namespace {

using Floats = std::vector<float>;
using nn::Matrix;
using nn::PostOp;

struct PlainBuffer final : nn::Buffer {
  size_t size() const override { return values.size(); }
  mutable Floats values;
};
struct PlainWeights final : nn::Weights {
  std::vector<Floats> rows;
};
// All heads of one position.
struct Entry {
  Floats keys;
  Floats values;
};
struct PlainPages final : nn::KvPages {
  nn::KvShape shape;
  std::map<int, std::map<std::pair<int, int>, Entry>> pages;  // by layer and slot
};
struct PlainCrossKv final : nn::CrossKv {
  nn::CrossKvShape shape;
  std::vector<Entry> entries;
};

float* At(const nn::Buffer* buffer, size_t start = 0) {
  return static_cast<const PlainBuffer*>(buffer)->values.data() + start;
}
std::span<float> Row(const Matrix& matrix, int row) {
  return {At(matrix.buffer, matrix.start + row * matrix.step()), static_cast<size_t>(matrix.width)};
}
Floats Copied(std::span<const float> values) { return {values.begin(), values.end()}; }
double Dot(std::span<const float> a, const float* b) {
  return std::inner_product(a.begin(), a.end(), b, 0.0);
}

Floats Multiply(const nn::Weights& weights, const Floats& in) {
  Floats out;
  for (const Floats& row : static_cast<const PlainWeights&>(weights).rows) {
    out.push_back(Dot(in, row.data()));
  }
  return out;
}

void ApplyNorm(const nn::Norm& norm, std::span<float> row) {
  if (norm.weights == nullptr) return;
  const double mean = std::accumulate(row.begin(), row.end(), 0.0) / row.size();
  for (float& x : row) x -= norm.bias == nullptr ? 0 : mean;
  const double size = std::sqrt(Dot(row, row.data()) / row.size() + norm.epsilon);
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = row[i] / size * *At(norm.weights, i) + (norm.bias == nullptr ? 0 : *At(norm.bias, i));
  }
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double Activate(PostOp post_op, double x) {
  if (post_op == PostOp::kStore || post_op == PostOp::kAdd) return x;
  if (post_op == PostOp::kRelu) return std::max(x, 0.0);
  if (post_op == PostOp::kSigmoidGate) return Sigmoid(x);
  if (post_op == PostOp::kSilu || post_op == PostOp::kSiluGate) return x * Sigmoid(x);
  if (post_op == PostOp::kGelu) return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

// For the head whose keys start at `column`. `offsets` are added to the products. Returns the
// weights.
Floats Weigh(std::span<const float> query, float scale, std::span<const Entry> entries, int column,
             std::span<float> out, const Floats& offsets = {}) {
  Floats weights = offsets;
  weights.resize(entries.size());
  for (size_t i = 0; i < entries.size(); ++i)
    weights[i] = scale * (weights[i] + Dot(query, &entries[i].keys[column]));
  const float high = std::ranges::max(weights);
  double total = 0;
  for (float& weight : weights) total += weight = std::exp(weight - high);
  std::ranges::fill(out, 0);
  for (size_t i = 0; i < entries.size(); ++i) {
    weights[i] /= total;
    for (size_t d = 0; d < out.size(); ++d) out[d] += weights[i] * entries[i].values[column + d];
  }
  return weights;
}

// What relative positions add to the products of a query at this position.
Floats RelativeOffsets(const nn::RelativePositions& relative, std::span<const float> query,
                       int position, std::span<const Entry> entries, int column) {
  Floats offsets;
  for (int i = 0; relative.keys != nullptr && i < std::ssize(entries); ++i) {
    const auto& table = static_cast<const PlainCrossKv*>(relative.keys)->entries;
    const float* distance = &table.at(relative.zero - position + i).keys[column];
    offsets.push_back(
        Dot({At(relative.content_bias, column), query.size()}, &entries[i].keys[column]) +
        Dot({At(relative.position_bias, column), query.size()}, distance) + Dot(query, distance));
  }
  return offsets;
}

class PlainQueue final : public nn::Queue {
 public:
  void Wait() override {}
  void Upload(std::span<const float> from, nn::Buffer& to, size_t start) override {
    std::ranges::copy(from, At(&to, start));
  }
  void Download(const nn::Buffer& from, size_t start, std::span<float> to) override {
    std::copy_n(At(&from, start), to.size(), to.begin());
  }
  void CopyAll(std::span<const nn::Copy> copies) override {
    for (const nn::Copy& copy : copies) {
      std::copy_n(At(copy.from, copy.from_start), copy.count, At(copy.to, copy.to_start));
    }
  }

  void Product(std::span<const nn::Rows> parts, const nn::Weights& weights,
               const nn::Epilogue& epilogue, const Matrix& out) override {
    for (int row = 0; row < out.rows; ++row) {
      const int inputs = parts.back().column + parts.back().width;
      Store(Multiply(weights, Gather(parts, row, inputs)), epilogue, out, row);
    }
  }
  void Sum(std::span<const nn::Rows> parts, const nn::Epilogue& epilogue,
           const Matrix& out) override {
    for (int row = 0; row < out.rows; ++row)
      Store(Gather(parts, row, out.width), epilogue, out, row);
  }
  void NormalizeRms(const Matrix& rows, float target_rms) override {
    for (int i = 0; i < rows.rows; ++i) {
      const double rms = std::sqrt(Dot(Row(rows, i), Row(rows, i).data()) / rows.width);
      for (float& x : Row(rows, i)) x *= target_rms / rms;
    }
  }
  void LogSoftmax(const Matrix& rows) override {
    for (int i = 0; i < rows.rows; ++i) {
      double total = 0;
      for (const double x : Row(rows, i)) total += std::exp(x);
      for (float& x : Row(rows, i)) x -= std::log(total);
    }
  }

  void Embed(const nn::Weights& table, std::span<const int32_t> ids, float scale,
             const Matrix& out) override {
    for (int i = 0; i < out.rows; ++i) {
      std::ranges::transform(static_cast<const PlainWeights&>(table).rows[ids[i]],
                             Row(out, i).begin(), [=](float x) { return scale * x; });
    }
  }
  void Project(const Matrix& in, const nn::Projection& op, const Matrix& out) override {
    for (int row = 0; row < in.rows; ++row) {
      Floats values = Copied(Row(in, row));
      ApplyNorm(op.norm, values);
      values = Multiply(*op.weights, values);
      for (size_t i = 0; op.bias != nullptr && i < values.size(); ++i) values[i] += *At(op.bias, i);
      for (int i = 0; i < out.width; ++i) {
        float& result = Row(out, row)[i];
        if (nn::IsGate(op.post_op)) {
          const int gate = i + i / 16 * 16;
          result = Activate(op.post_op, values[gate]) * values[gate + 16];
        } else {
          result =
              op.post_op == PostOp::kAdd ? result + values[i] : Activate(op.post_op, values[i]);
        }
      }
    }
  }
  void AddNormalized(const Matrix& in, const nn::Norm& norm, const Matrix& out) override {
    Normalize(in, norm);
    for (int i = 0; i < in.rows; ++i) {
      std::ranges::transform(Row(in, i), Row(out, i), Row(out, i).begin(), std::plus());
    }
  }
  void Normalize(const Matrix& rows, const nn::Norm& norm) override {
    for (int i = 0; i < rows.rows; ++i) ApplyNorm(norm, Row(rows, i));
  }

  void PagedAttention(const Matrix& in, const nn::PagedAttentionOp& op,
                      const Matrix& out) override {
    const nn::KvShape& shape = static_cast<PlainPages*>(op.pages)->shape;
    const int size = shape.head_size;
    for (const nn::Segment& segment : op.segments) {
      for (int i = 0; i < segment.rows; ++i) Prepare(in, op, segment, i);
    }
    for (const nn::Segment& segment : op.segments) {
      for (int i = 0; i < segment.rows; ++i) {
        const int end = segment.position + i + 1;
        std::vector<Entry> seen;
        for (int at = op.window > 0 ? std::max(0, end - op.window) : 0; at < end; ++at) {
          seen.push_back(EntryAt(op, segment, at));
        }
        for (int head = 0; head < op.query_heads; ++head) {
          Weigh(Row(in, segment.first_row + i).subspan(head * size, size), op.scale, seen,
                head * shape.heads / op.query_heads * size,
                Row(out, segment.first_row + i).subspan(head * size, size));
        }
      }
    }
  }
  void CopyPage(nn::KvPages& pages, int from, int to) override {
    auto& all = static_cast<PlainPages&>(pages).pages;
    all[to] = all[from];
  }
  void StoreCrossKv(const Matrix& keys, const Matrix& values, nn::CrossKv& kv) override {
    std::vector<Entry>& entries = static_cast<PlainCrossKv&>(kv).entries;
    entries.clear();
    for (int i = 0; i < keys.rows; ++i)
      entries.push_back({Copied(Row(keys, i)), Copied(Row(values, i))});
  }
  void CrossAttention(const Matrix& queries, const nn::CrossAttentionOp& op,
                      const Matrix& out) override {
    for (const nn::CrossSegment& segment : op.segments) {
      const auto& kv = *static_cast<const PlainCrossKv*>(segment.kv);
      const int size = kv.shape.head_size;
      for (int i = 0; i < segment.rows * kv.shape.heads; ++i) {
        const int row = i / kv.shape.heads;
        const int head = i % kv.shape.heads;
        const auto query = Row(queries, segment.first_row + row).subspan(head * size, size);
        const Floats weights = Weigh(
            query, op.scale, kv.entries, head * size,
            Row(out, segment.first_row + row).subspan(head * size, size),
            RelativeOffsets(op.relative, query, segment.position + row, kv.entries, head * size));
        for (const nn::HeadCapture& capture : segment.captures) {
          if (capture.head == head)
            Upload(weights, *capture.to, capture.start + row * weights.size());
        }
      }
    }
  }

  void Convolve(const Matrix& in, const nn::DepthwiseConvolution& op, const Matrix& out) override {
    for (int row = 0; row < out.rows; ++row) {
      for (int i = 0; i < out.width; ++i) {
        double sum = *At(op.bias, i);
        for (int tap = 0; tap < op.taps; ++tap) {
          const int source = op.sources[row * op.taps + tap];
          if (source >= 0) sum += 1.0 * Row(in, source)[i] * *At(op.weights, tap * out.width + i);
        }
        Row(out, row)[i] = sum;
      }
      ApplyNorm(op.norm, Row(out, row));
      for (float& x : Row(out, row)) x *= op.silu ? Sigmoid(x) : 1;
    }
  }
  void Lstm(const Matrix& gates, const Matrix& cells, const Matrix& out) override {
    for (int row = 0; row < out.rows; ++row) {
      for (int i = 0; i < out.width; ++i) {
        const auto gate = [&](int index) -> double {
          return Row(gates, row)[index * out.width + i];
        };
        float& cell = Row(cells, row)[i];
        cell = Sigmoid(gate(1)) * cell + Sigmoid(gate(0)) * std::tanh(gate(2));
        Row(out, row)[i] = Sigmoid(gate(3)) * std::tanh(cell);
      }
    }
  }

 private:
  static Floats Gather(std::span<const nn::Rows> parts, int row, int width) {
    Floats sums(width);
    for (const nn::Rows& part : parts) {
      for (int i = 0; i < part.width; ++i) {
        sums[part.column + i] += part.scale * *At(part.buffer, part.starts[row] + i);
      }
    }
    return sums;
  }

  static void Store(const Floats& sums, const nn::Epilogue& then, const Matrix& out, int row) {
    for (int i = 0; i < out.width; ++i) {
      float x = sums[i] + (then.bias == nullptr ? 0 : *At(then.bias, i));
      if (then.relu) x = std::max(x, 0.0F);
      if (then.scale != nullptr) x = x * *At(then.scale, i) + *At(then.shift, i);
      if (const nn::Rows* more = then.residual)
        x += more->scale * *At(more->buffer, more->starts[row] + i);
      Row(out, row)[i] = x;
    }
  }

  static Entry& EntryAt(const nn::PagedAttentionOp& op, const nn::Segment& segment, int position) {
    auto& page =
        static_cast<PlainPages*>(op.pages)->pages[segment.pages[position / nn::kPageTokens]];
    return page[{op.layer, position % nn::kPageTokens}];
  }

  // Normalizes and turns a row's queries and keys, and stores its keys and values.
  static void Prepare(const Matrix& in, const nn::PagedAttentionOp& op, const nn::Segment& segment,
                      int i) {
    const nn::KvShape& shape = static_cast<PlainPages*>(op.pages)->shape;
    const int size = shape.head_size;
    const std::span<float> row = Row(in, segment.first_row + i);
    for (int head = 0; head < op.query_heads + shape.heads; ++head) {
      const std::span<float> x = row.subspan(head * size, size);
      ApplyNorm(head < op.query_heads ? op.query_norm : op.key_norm, x);
      for (int d = 0, e = size / 2; op.rotations != nullptr && e < size; ++d, ++e) {
        const float* turn = At(op.rotations, (segment.first_row + i) * size);
        std::tie(x[d], x[e]) =
            std::pair(x[d] * turn[d] - x[e] * turn[e], x[d] * turn[e] + x[e] * turn[d]);
      }
    }
    if (segment.position + i < segment.write_from) return;
    EntryAt(op, segment, segment.position + i) = {
        Copied(row.subspan(op.query_heads * size, shape.heads * size)),
        Copied(row.last(shape.heads * size))};
  }
};

class Plain final : public nn::Device {
 public:
  std::unique_ptr<nn::Buffer> Allocate(size_t size) const override {
    auto buffer = std::make_unique<PlainBuffer>();
    buffer->values.resize(size);
    return buffer;
  }
  std::unique_ptr<nn::Weights> Pack(std::span<const float> matrix, int outputs,
                                    nn::WeightType /*type*/) const override {
    auto weights = std::make_unique<PlainWeights>();
    const size_t inputs = matrix.size() / outputs;
    for (int i = 0; i < outputs; ++i)
      weights->rows.push_back(Copied(matrix.subspan(i * inputs, inputs)));
    return weights;
  }
  std::unique_ptr<nn::Weights> Adopt(const nn::TiledMatrix& matrix) const override {
    auto weights = std::make_unique<PlainWeights>();
    for (int i = 0; i < matrix.outputs; ++i)
      matrix.UnpackRow(i, weights->rows.emplace_back(matrix.inputs));
    return weights;
  }
  size_t PageBytes(const nn::KvShape& shape) const override {
    return 2 * sizeof(float) * nn::kPageTokens * shape.layers * shape.heads * shape.head_size;
  }
  std::unique_ptr<nn::KvPages> AllocatePages(const nn::KvShape& shape,
                                             int /*pages*/) const override {
    auto pages = std::make_unique<PlainPages>();
    pages->shape = shape;
    return pages;
  }
  std::unique_ptr<nn::CrossKv> AllocateCrossKv(const nn::CrossKvShape& shape) const override {
    auto kv = std::make_unique<PlainCrossKv>();
    kv->shape = shape;
    return kv;
  }
  std::unique_ptr<nn::Queue> NewSharedQueue(nn::Parallel* /*threads*/) const override {
    return std::make_unique<PlainQueue>();
  }
};

}  // namespace

const nn::Device& PlainDevice() {
  static const Plain device;
  return device;
}

}  // namespace parley::check

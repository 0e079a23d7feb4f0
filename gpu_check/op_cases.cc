#include "op_cases.h"

#include <array>
#include <cmath>
#include <deque>
#include <limits>
#include <numeric>

#include "generated.h"
#include "speech/kaldi/network/planned_network.h"
#include "support/random.h"

namespace parley::check {

using Floats = std::vector<float>;

// Makes one run's arguments, and keeps them. Braces keep the order of the random numbers fixed.
class Trial {
 public:
  Trial(const nn::Device& on, unsigned seed, bool in_half)
      : device(on), random(seed), half(in_half) {}

  nn::Buffer* Values(size_t count, float size = 1) {
    return buffers_.emplace_back(device.Store(random.Reals(count, -size, size))).get();
  }
  nn::Buffer* Maybe(size_t count) { return random.Flip() ? Values(count) : nullptr; }
  // It starts at an odd place, as rows of a workspace do.
  nn::Matrix Rows(int rows, int width, float size = 1) {
    return {Values(3 + size_t{1} * rows * width, size), 3, rows, width};
  }
  nn::Rows Scattered(int rows, int width, int column, float scale) {
    std::vector<uint32_t>& starts = starts_.emplace_back();
    for (int i = 0; i < rows; ++i) starts.push_back(random.Int(0, 500));
    return {Values(width + 500), starts, width, column, scale};
  }
  nn::Epilogue Epilogue(int rows, int width) {
    nn::Epilogue epilogue{Maybe(width), random.Flip(), Maybe(width), Values(width)};
    if (epilogue.scale == nullptr) epilogue.shift = nullptr;
    if (random.Flip())
      epilogue.residual = &residuals_.emplace_back(Scattered(rows, width, 0, 0.66F));
    return epilogue;
  }
  nn::Norm Norm(int width) { return {Values(width), 1e-5F, Maybe(width)}; }

  Floats Matrix(int outputs, int inputs) {
    const float size = 1 / std::sqrt(static_cast<float>(inputs));
    return random.Reals(size_t{1} * outputs * inputs, -size, size);
  }
  std::unique_ptr<nn::Weights> Tiled(int outputs, int inputs) {
    nn::TiledMatrix matrix{.outputs = outputs, .inputs = inputs, .half = half};
    std::vector<std::byte>& bytes = tiles_.emplace_back(matrix.bytes());
    for (int tile = 0; tile < matrix.tiles(); ++tile) {
      matrix.PackTile(Matrix(nn::kTileOutputs, inputs), &bytes[tile * matrix.tile_bytes()]);
    }
    matrix.data = bytes.data();
    return device.Adopt(matrix);
  }
  nn::WeightType type() const { return half ? nn::WeightType::kReduced : nn::WeightType::kFp32; }

  // Adds all of the buffer to the results, so that a write outside a matrix shows too.
  Floats& Read(const nn::Buffer* buffer) {
    results_.resize(results_.size() + buffer->size());
    queue->Download(*buffer, 0, std::span(results_).last(buffer->size()));
    return results_;
  }

  const nn::Device& device;
  test::Random random;
  const bool half;
  const std::unique_ptr<nn::Queue> queue = device.NewQueue();

 private:
  std::vector<std::unique_ptr<nn::Buffer>> buffers_;
  std::deque<std::vector<uint32_t>> starts_;
  std::deque<nn::Rows> residuals_;
  std::deque<std::vector<std::byte>> tiles_;
  Floats results_;
};

namespace {

nn::Matrix AnyRows(Trial& t, int most_width, float size = 1) {
  const int rows = t.random.Int(1, 40);
  return t.Rows(rows, t.random.Int(2, most_width), size);
}

Floats CopyAll(Trial& t) {
  const nn::Buffer* from = t.Values(3000);
  nn::Buffer* to = t.Values(10'000);
  std::vector<nn::Copy> copies;
  for (size_t start = 0; start < 10'000; start += 1000) {
    copies.push_back(
        {from, size_t{1} * t.random.Int(0, 2000), to, start, size_t{1} * t.random.Int(0, 1000)});
  }
  t.queue->CopyAll(copies);
  return t.Read(to);
}

Floats Product(Trial& t) {
  const nn::Matrix out = AnyRows(t, 300);
  std::vector<nn::Rows> parts;
  int inputs = 0;
  for (int count = t.random.Int(1, 3); count > 0; --count) {
    parts.push_back(t.Scattered(out.rows, t.random.Int(1, 150), inputs, 1));
    inputs += parts.back().width;
  }
  const auto weights = t.device.Pack(t.Matrix(out.width, inputs), out.width, t.type());
  t.queue->Product(parts, *weights, t.Epilogue(out.rows, out.width), out);
  return t.Read(out.buffer);
}

Floats Sum(Trial& t) {
  const nn::Matrix out = AnyRows(t, 300);
  std::vector<nn::Rows> parts;
  for (int count = t.random.Int(1, 4); count > 0; --count) {
    const int column = t.random.Int(0, out.width - 1);
    parts.push_back(
        t.Scattered(out.rows, t.random.Int(1, out.width - column), column, 0.5F * count));
  }
  t.queue->Sum(parts, t.Epilogue(out.rows, out.width), out);
  return t.Read(out.buffer);
}

Floats NormalizeRms(Trial& t) {
  const nn::Matrix rows = AnyRows(t, 1000);
  t.queue->NormalizeRms(rows, 0.7F);
  return t.Read(rows.buffer);
}

Floats LogSoftmax(Trial& t) {
  const nn::Matrix rows = AnyRows(t, 3000, 20);
  t.queue->LogSoftmax(rows);
  return t.Read(rows.buffer);
}

Floats Embed(Trial& t) {
  const nn::Matrix out = AnyRows(t, 200);
  std::vector<int32_t> ids(out.rows);
  for (int32_t& id : ids) id = t.random.Int(0, 99);
  t.queue->Embed(*t.Tiled(100, out.width), ids, 3, out);
  return t.Read(out.buffer);
}

Floats Project(Trial& t) {
  Floats results;
  for (const nn::PostOp post_op :
       {nn::PostOp::kStore, nn::PostOp::kAdd, nn::PostOp::kSiluGate, nn::PostOp::kGeluGate,
        nn::PostOp::kGelu, nn::PostOp::kGeluTanh, nn::PostOp::kRelu, nn::PostOp::kSilu,
        nn::PostOp::kSigmoidGate}) {
    nn::Matrix in = AnyRows(t, 400);
    in.stride = t.random.Int(0, in.width);  // rows that overlap
    const nn::Matrix out = t.Rows(in.rows, t.random.Int(1, 100));
    const bool gated = nn::IsGate(post_op);
    const int padded = gated ? (out.width + 15) / 16 * 32 : (out.width + 31) / 32 * 32;
    const auto weights = t.Tiled(gated ? padded : out.width, in.width);
    t.queue->Project(
        in,
        {t.random.Flip() ? t.Norm(in.width) : nn::Norm(), weights.get(), t.Maybe(padded), post_op},
        out);
    results = t.Read(out.buffer);
  }
  return results;
}

Floats Normalize(Trial& t) {
  const nn::Matrix rows = AnyRows(t, 1000);
  t.queue->Normalize(rows, t.Norm(rows.width));
  return t.Read(rows.buffer);
}

Floats AddNormalized(Trial& t) {
  const nn::Matrix in = AnyRows(t, 1000);
  const nn::Matrix out = t.Rows(in.rows, in.width);
  t.queue->AddNormalized(in, t.Norm(in.width), out);
  return t.Read(out.buffer);
}

// A sequence is prefilled. Then it goes on beside a fork of it, and beside a third one that reads
// the fork's new keys.
Floats PagedAttention(Trial& t) {
  const int size = std::array{16, 24, 64, 160}[t.random.Int(0, 3)];
  const nn::KvShape shape{2, t.random.Int(1, 2), size, t.half};
  const int query_heads = shape.heads * t.random.Int(1, 2);
  const int prefix = nn::kPageTokens * t.random.Int(0, size > 16 ? 5 : 40) + t.random.Int(1, 9);
  const int used = prefix / nn::kPageTokens + 1;
  const auto pages = t.device.AllocatePages(shape, used + 1);
  std::vector<int32_t> own(used);
  std::iota(own.rbegin(), own.rend(), 0);
  std::vector<int32_t> forked = own;
  forked.back() = used;
  nn::PagedAttentionOp op{pages.get(), 1, query_heads, 2 / std::sqrt(static_cast<float>(size)),
                          t.random.Flip() ? 0 : t.random.Int(1, 50)};
  if (t.random.Flip()) op.query_norm = {t.Values(size), 1e-6F};
  if (t.random.Flip()) op.key_norm = {t.Values(size), 1e-6F};
  const auto attend = [&](const std::vector<nn::Segment>& segments) {
    const int rows = segments.back().first_row + segments.back().rows;
    op.segments = segments;
    op.rotations = t.Maybe(rows * size);
    const nn::Matrix out = t.Rows(rows, query_heads * size);
    t.queue->PagedAttention(t.Rows(rows, (query_heads + 2 * shape.heads) * size), op, out);
    return t.Read(out.buffer);
  };
  attend({{0, prefix, 0, 0, own}});
  t.queue->CopyPage(*pages, own.back(), forked.back());
  return attend({{0, 2, prefix, prefix + 2, forked},
                 {2, 1, prefix, prefix, own},
                 {3, 5, prefix, prefix, forked}});
}

Floats CrossAttention(Trial& t) {
  const nn::CrossKvShape shape{t.random.Int(1, 700), t.random.Int(2, 3), 16 * t.random.Int(1, 5),
                               t.half};
  const int width = shape.heads * shape.head_size;
  const std::array kvs{t.device.AllocateCrossKv(shape), t.device.AllocateCrossKv(shape)};
  for (const auto& kv : kvs) {
    const nn::Matrix both = t.Rows(shape.positions, 2 * width);
    t.queue->StoreCrossKv(both.ColumnRange(0, width), both.ColumnRange(width, width), *kv);
  }
  nn::Buffer* weights = t.Values(10 * shape.positions);
  const size_t run = 3 * shape.positions;
  const std::vector<nn::HeadCapture> captures{
      {1, weights, 0}, {0, weights, run}, {1, weights, 2 * run}};
  const std::vector<nn::CrossSegment> segments{{0, 2, kvs[0].get(), {}},
                                               {2, 3, kvs[1].get(), captures}};
  const nn::Matrix out = t.Rows(5, width);
  t.queue->CrossAttention(t.Rows(5, 2 * width).ColumnRange(width, width), {1.5F, segments}, out);
  t.Read(weights);
  return t.Read(out.buffer);
}

// The queries of each segment are its last positions, as in a stream with a cache.
Floats RelativeAttention(Trial& t) {
  const int heads = t.random.Int(1, 3);
  const int size = t.random.Int(1, 80);
  const int width = heads * size;
  const int most = t.random.Int(1, t.random.Flip() ? 20 : 150);
  std::vector<std::unique_ptr<nn::CrossKv>> kvs;
  const auto store = [&](int positions) {
    kvs.push_back(t.device.AllocateCrossKv({positions, heads, size, t.half}));
    const nn::Matrix keys = t.Rows(positions, width);
    t.queue->StoreCrossKv(keys, t.Rows(positions, width), *kvs.back());
    return kvs.back().get();
  };
  const nn::RelativePositions relative{store(2 * most - 1), most - 1, t.Values(width),
                                       t.Values(width)};
  std::vector<nn::CrossSegment> segments;
  int rows = 0;
  for (const int positions : {most, t.random.Int(1, most)}) {
    const int own = t.random.Flip() ? positions : t.random.Int(1, positions);
    segments.push_back({rows, own, store(positions), {}, positions - own});
    rows += own;
  }
  const nn::Matrix out = t.Rows(rows, width);
  t.queue->CrossAttention(t.Rows(rows, width),
                          {2 / std::sqrt(static_cast<float>(size)), segments, relative}, out);
  return t.Read(out.buffer);
}

Floats Convolve(Trial& t) {
  const nn::Matrix in = AnyRows(t, 300);
  const nn::Matrix out = t.Rows(t.random.Int(1, 40), in.width);
  const int taps = t.random.Int(1, 9);
  std::vector<int32_t> sources(out.rows * taps);
  for (int32_t& source : sources)
    source = t.random.Int(nn::DepthwiseConvolution::kPadding, in.rows - 1);
  t.queue->Convolve(in,
                    {taps, sources, t.Values(taps * in.width), t.Values(in.width),
                     t.random.Flip() ? t.Norm(in.width) : nn::Norm(), t.random.Flip()},
                    out);
  return t.Read(out.buffer);
}

Floats Lstm(Trial& t) {
  const nn::Matrix cells = AnyRows(t, 300, 3);
  const nn::Matrix out = t.Rows(cells.rows, cells.width);
  // Large sums would overflow a careless exponential.
  t.queue->Lstm(t.Rows(out.rows, 4 * out.width, t.random.Flip() ? 4 : 300), cells, out);
  t.Read(cells.buffer);
  return t.Read(out.buffer);
}

// Streams join one after another, and their contexts pass between two workers.
Floats Network(Trial& t) {
  const auto network = speech::MakePlannedNetwork(GenerateNetwork({4, 48, 12, 30}, t.random), 9, 3,
                                                  t.type(), t.device);
  const speech::NetworkShape& shape = network->shape();
  const std::array runners{network->NewRunner(), network->NewRunner()};
  std::vector<std::unique_ptr<speech::NetworkState>> states;
  const size_t size = shape.step_outputs() * shape.output_dim;
  Floats scores(10 * size);
  for (size_t step = 0, done = 0; step < 4; ++step) {
    states.push_back(network->NewState());
    const Floats values = t.random.Reals(100 * shape.feature_dim, -1, 1);
    std::vector<speech::NetworkStep> steps;
    for (size_t i = 0; i <= step; ++i) {
      const int frames = i == step ? shape.first_end - shape.first_begin : shape.step_frames;
      steps.push_back({states[i].get(), std::span(values).subspan(i, frames * shape.feature_dim),
                       std::span(values).subspan(i, shape.ivector_dim),
                       std::span(scores).subspan(done++ * size, size)});
    }
    runners[step % 2]->Run(steps);
  }
  return scores;
}

}  // namespace

float OpCase::Difference(const nn::Device& device, bool half, const nn::Device& reference,
                         int seeds) const {
  float largest = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Trial tried(device, seed, half);
    Trial plain(reference, seed, false);
    const Floats found = run(tried);
    const Floats expected = run(plain);
    for (size_t i = 0; i < expected.size(); ++i) {
      const float difference = std::abs(found.at(i) - expected[i]);
      if (std::isnan(difference)) return std::numeric_limits<float>::infinity();
      largest = std::max(largest, difference);
    }
  }
  return largest;
}

std::span<const OpCase> OpCases() {
  static constexpr auto kCases =
      std::to_array<OpCase>({{"CopyAll", CopyAll},
                             {"Product", Product},
                             {"Sum", Sum},
                             {"NormalizeRms", NormalizeRms},
                             {"LogSoftmax", LogSoftmax},
                             {"Embed", Embed},
                             {"Project", Project},
                             {"Normalize", Normalize},
                             {"AddNormalized", AddNormalized},
                             {"PagedAttention and CopyPage", PagedAttention},
                             {"StoreCrossKv and CrossAttention", CrossAttention},
                             {"CrossAttention with relative positions", RelativeAttention},
                             {"Convolve", Convolve},
                             {"Lstm", Lstm},
                             {"A network in steps", Network}});
  return kCases;
}

}  // namespace parley::check

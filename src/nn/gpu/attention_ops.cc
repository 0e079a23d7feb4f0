#include <vector>

#include "nn/gpu/ops.h"
#include "nn/gpu/storage.h"

namespace parley::nn::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kPositionsAtOnce = 512;

// One head's keys and values, in the paged KV cache or in a CrossKv, which is one long page.
struct HeadView {
  PARLEY_KERNEL size_t Page(int position) const {
    return first + (pages == nullptr ? 0 : pages[position / page_tokens] * page_size);
  }
  // The dimensions of a key are page_tokens apart, and those of a value follow each other.
  PARLEY_KERNEL size_t Key(int position) const { return Page(position) + position % page_tokens; }
  PARLEY_KERNEL size_t Value(int position) const {
    return Page(position) + size_t{1} * size * (page_tokens + position % page_tokens);
  }
  PARLEY_KERNEL HeadView PlusHeads(int heads) const {
    HeadView view = *this;
    view.first += size_t{2} * heads * size * page_tokens;
    return view;
  }

  Elements elements;
  const int32_t* pages;
  size_t page_size;
  size_t first;
  int page_tokens;
  int size;
};

HeadView FirstHead(const CrossKv& kv) {
  const auto& own = static_cast<const GpuCrossKv&>(kv);
  return {own.array.elements, nullptr, 0, 0, own.shape.positions, own.shape.head_size};
}

// Shared memory for a run of positions: their scores, then their weights; and partial sums.
struct AttentionShared {
  float weights[kPositionsAtOnce];
  float sums[kThreads];
};

// out = out * rescale + the weighted values. With a narrow head, spare threads split the positions.
PARLEY_KERNEL void WeightValues(const ThreadBlock& block, AttentionShared& shared,
                                const HeadView& head, int first, int count, float rescale,
                                float* out) {
  const int shares = Max(1, kThreads / head.size);
  const auto share_of = [&](int share, int dimension) {
    float sum = 0;
    for (int i = share; i < count; i += shares) {
      sum += shared.weights[i] * head.elements.Get(head.Value(first + i) + dimension);
    }
    return sum;
  };
  if (shares == 1) {
    block.For(head.size, [&](int i) { out[i] = out[i] * rescale + share_of(0, i); });
    return;
  }
  block.For(shares * head.size,
            [&](int i) { shared.sums[i] = share_of(i / head.size, i % head.size); });
  block.For(head.size, [&](int i) {
    float sum = out[i] * rescale;
    for (int share = 0; share < shares; ++share) sum += shared.sums[share * head.size + i];
    out[i] = sum;
  });
}

// A query's product with one key. `bias` may be null.
PARLEY_KERNEL float Score(const HeadView& head, int position, const float* query,
                          const float* bias) {
  const size_t key = head.Key(position);
  float score = 0;
  for (int d = 0; d < head.size; ++d) {
    score += (query[d] + (bias == nullptr ? 0 : bias[d])) *
             head.elements.Get(key + size_t{1} * d * head.page_tokens);
  }
  return score;
}

// RelativePositions for one head of one query. There are none if the biases are null.
struct RelativeView {
  HeadView keys;
  int offset;  // from a key's position to its distance's
  const float* content_bias;
  const float* position_bias;
};

// One query over the positions [begin, end), with an online softmax. `capture`, if given, receives
// the attention weights.
PARLEY_KERNEL void AttendHead(const ThreadBlock& block, AttentionShared& shared,
                              const HeadView& head, int begin, int end, const float* query,
                              float scale, float* out, float* capture,
                              const RelativeView& relative = {}) {
  float high = -kInfinity;
  float total = 0;
  block.For(head.size, [&](int i) { out[i] = 0; });
  for (int first = begin; first < end; first += kPositionsAtOnce) {
    const int count = Min(kPositionsAtOnce, end - first);
    const float highest = Max(high, block.Max(count, [&](int i) {
      float score = Score(head, first + i, query, relative.content_bias);
      if (relative.position_bias != nullptr) {
        score += Score(relative.keys, first + i + relative.offset, query, relative.position_bias);
      }
      if (capture != nullptr) capture[first + i] = score * scale;
      return shared.weights[i] = score * scale;
    }));
    const float rescale = expf(high - highest);
    total = total * rescale + block.Sum(count, [&](int i) {
      return shared.weights[i] = expf(shared.weights[i] - highest);
    });
    high = highest;
    WeightValues(block, shared, head, first, count, rescale, out);
  }
  block.For(head.size, [&](int i) { out[i] /= total; });
  if (capture != nullptr) {
    block.For(end, [&](int i) { capture[i] = expf(capture[i] - high) / total; });
  }
}

struct SequenceRow {
  int row;
  int position;
  int first_page;  // in the list of all segments' pages
  bool stores;
};

struct CrossRow {
  int row;
  int position;
  HeadView head;
};

}  // namespace

void PagedAttention(StreamContext& context, const Matrix& in, const PagedAttentionOp& op,
                    const Matrix& out) {
  std::vector<SequenceRow> listed;
  std::vector<int32_t> page_lists;
  for (const Segment& segment : op.segments) {
    for (int i = 0; i < segment.rows; ++i) {
      listed.push_back({segment.first_row + i, segment.position + i,
                        static_cast<int>(page_lists.size()),
                        segment.position + i >= segment.write_from});
    }
    page_lists.insert(page_lists.end(), segment.pages.begin(), segment.pages.end());
  }
  const auto& pages = *static_cast<const GpuKvPages*>(op.pages);
  const int heads = pages.shape.heads;
  const int size = pages.shape.head_size;
  const int queries = op.query_heads;
  const SequenceRow* rows = context.Send(listed);
  const HeadView layer = HeadView{pages.array.elements,
                                  context.Send(page_lists),
                                  GpuKvPages::PageSize(pages.shape),
                                  0,
                                  kPageTokens,
                                  size}
                             .PlusHeads(op.layer * heads);
  const MatrixView from(in);
  const NormView query_norm(op.query_norm);
  const NormView key_norm(op.key_norm);
  const float* rotations = Data(op.rotations);
  const int count = static_cast<int>(listed.size());

  // Normalizes and rotates each query and key in place, and writes the KV cache.
  ForEachBlock<64>(context.stream(), count * (queries + heads),
                   [=] PARLEY_KERNEL(int index, const ThreadBlock& block, NoShared&) {
                     const SequenceRow row = rows[index / (queries + heads)];
                     const int head = index % (queries + heads);
                     if (head >= queries && !row.stores) return;
                     float* const own = from.Row(row.row) + head * size;
                     const NormView::OfRow value =
                         (head < queries ? query_norm : key_norm).Measure(block, own, size);
                     block.For(size, [&](int i) { own[i] = value(i); });
                     block.For(rotations == nullptr ? 0 : size / 2, [&](int i) {
                       const float cosine = rotations[row.row * size + i];
                       const float sine = rotations[row.row * size + size / 2 + i];
                       const float x = own[i];
                       const float y = own[size / 2 + i];
                       own[i] = x * cosine - y * sine;
                       own[size / 2 + i] = x * sine + y * cosine;
                     });
                     if (head < queries) return;
                     HeadView to = layer.PlusHeads(head - queries);
                     to.pages += row.first_page;
                     block.For(size, [&](int i) {
                       to.elements.Set(to.Key(row.position) + i * kPageTokens, own[i]);
                       to.elements.Set(to.Value(row.position) + i, own[heads * size + i]);
                     });
                   });

  const MatrixView to(out);
  const float scale = op.scale;
  const int window = op.window;
  ForEachBlock<kThreads, AttentionShared>(
      context.stream(), count * queries,
      [=] PARLEY_KERNEL(int index, const ThreadBlock& block, AttentionShared& shared) {
        const SequenceRow row = rows[index / queries];
        const int query = index % queries;
        HeadView head = layer.PlusHeads(query / (queries / heads));
        head.pages += row.first_page;
        const int end = row.position + 1;
        AttendHead(block, shared, head, window > 0 ? Max(0, end - window) : 0, end,
                   from.Row(row.row) + query * size, scale, to.Row(row.row) + query * size,
                   nullptr);
      });
}

void CopyPage(StreamContext& context, KvPages& pages, int from, int to) {
  const auto& own = static_cast<const GpuKvPages&>(pages);
  const size_t bytes = Elements::Bytes(GpuKvPages::PageSize(own.shape), own.shape.reduced);
  std::byte* const first = own.array.allocation.get();
  context.stream().Copy(first + to * bytes, first + from * bytes, bytes);
}

void StoreCrossKv(StreamContext& context, const Matrix& keys, const Matrix& values, CrossKv& kv) {
  const HeadView first = FirstHead(kv);
  const MatrixView key_rows(keys);
  const MatrixView value_rows(values);
  ForEach(context.stream(), size_t{1} * keys.rows * keys.width, [=] PARLEY_KERNEL(size_t i) {
    const auto position = static_cast<int>(i / key_rows.width);
    const auto column = static_cast<int>(i % key_rows.width);
    const HeadView head = first.PlusHeads(column / first.size);
    const size_t dimension = column % first.size;
    head.elements.Set(head.Key(position) + dimension * head.page_tokens,
                      key_rows.Row(position)[column]);
    head.elements.Set(head.Value(position) + dimension, value_rows.Row(position)[column]);
  });
}

void CrossAttention(StreamContext& context, const Matrix& queries, const CrossAttentionOp& op,
                    const Matrix& out) {
  if (op.segments.empty()) return;
  const int heads = static_cast<const GpuCrossKv*>(op.segments.front().kv)->shape.heads;
  std::vector<CrossRow> listed;
  std::vector<float*> capture_list;  // by row and head
  std::vector<Copy> repeats;         // for a head that is captured twice
  for (const CrossSegment& segment : op.segments) {
    const HeadView head = FirstHead(*segment.kv);
    const size_t first = listed.size();
    for (int i = 0; i < segment.rows; ++i)
      listed.push_back({segment.first_row + i, segment.position + i, head});
    capture_list.resize(listed.size() * heads);
    for (const HeadCapture& capture : segment.captures) {
      const HeadCapture& earliest =
          *std::ranges::find(segment.captures, capture.head, &HeadCapture::head);
      if (&earliest != &capture) {
        repeats.push_back({earliest.to, earliest.start, capture.to, capture.start,
                           size_t{1} * segment.rows * head.page_tokens});
        continue;
      }
      for (int i = 0; i < segment.rows; ++i) {
        capture_list[(first + i) * heads + capture.head] =
            Data(capture.to) + capture.start + size_t{1} * i * head.page_tokens;
      }
    }
  }
  const CrossRow* rows = context.Send(listed);
  float* const* captures = context.Send(capture_list);
  const RelativePositions& relative = op.relative;
  const RelativeView all_heads =
      relative.keys == nullptr
          ? RelativeView{}
          : RelativeView{FirstHead(*relative.keys), relative.zero, Data(relative.content_bias),
                         Data(relative.position_bias)};
  const MatrixView from(queries);
  const MatrixView to(out);
  const float scale = op.scale;
  ForEachBlock<kThreads, AttentionShared>(
      context.stream(), static_cast<int>(capture_list.size()),
      [=] PARLEY_KERNEL(int index, const ThreadBlock& block, AttentionShared& shared) {
        const int row = rows[index / heads].row;
        const HeadView head = rows[index / heads].head.PlusHeads(index % heads);
        const int column = index % heads * head.size;
        RelativeView own = all_heads;
        if (own.position_bias != nullptr) {
          own = {own.keys.PlusHeads(index % heads), own.offset - rows[index / heads].position,
                 own.content_bias + column, own.position_bias + column};
        }
        AttendHead(block, shared, head, 0, head.page_tokens, from.Row(row) + column, scale,
                   to.Row(row) + column, captures[index], own);
      });
  CopyAll(context, repeats);
}

}  // namespace parley::nn::gpu

#include "speech/whisper/decoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace parley::speech::whisper {
namespace {

using nn::kPageTokens;
using nn::PostOp;

// Beyond one for each sequence.
constexpr int kExtraRows = transformer::kBlockRows;
constexpr int kMaxRows = TextDecoder::kMaxSequences + kExtraRows;

}  // namespace

TextDecoder::TextDecoder(const Model& model)
    : model_(model),
      scale_(1 / std::sqrt(static_cast<float>(model.shape.head_size()))),
      // One more for each sequence, for the copy of a shared page.
      page_ids_(kMaxSequences * (model.shape.positions / kPageTokens + 2)),
      host_logits_(model.shape.vocabulary_size) {
  const DecoderShape& shape = model.shape;
  std::iota(page_ids_.rbegin(), page_ids_.rend(), 0);
  for (const int32_t& id : page_ids_) free_pages_.push_back(&id);
  pages_ = model.device.AllocatePages(
      {shape.layers, shape.heads, shape.head_size(), model.quantized}, std::ssize(page_ids_));
  stream_ = model.device.Allocate(size_t{kMaxRows} * shape.width);
  attended_ = model.device.Allocate(size_t{kMaxRows} * shape.width);
  wide_ = model.device.Allocate(size_t{kMaxRows} * std::max(3 * shape.width, shape.inner_size));
}

std::shared_ptr<const int32_t> TextDecoder::TakePage() {
  const int32_t* page = free_pages_.back();
  free_pages_.pop_back();
  return {page, [this](const int32_t* freed) { free_pages_.push_back(freed); }};
}

TextDecoder::WindowRows TextDecoder::AddRows(Sequence& sequence, const EncodedAudio& audio) {
  const int first_row = std::ssize(next_.tokens);
  const int room = 1 + kExtraRows - (first_row - static_cast<int>(next_.segments.size()));
  const int position = sequence.computed;
  const int rows = std::min<int>(room, std::ssize(sequence.tokens) - position);
  if (position % kPageTokens != 0 && sequence.pages.back().use_count() > 1) {
    const auto shared = std::exchange(sequence.pages.back(), TakePage());
    next_.page_copies.emplace_back(*shared, *sequence.pages.back());
  }
  sequence.computed += rows;
  while (std::ssize(sequence.pages) * kPageTokens < sequence.computed) {
    sequence.pages.push_back(TakePage());
  }
  std::vector<int32_t>& pages = next_.page_lists.emplace_back();
  for (const auto& page : sequence.pages) pages.push_back(*page);
  next_.segments.push_back({first_row, rows, position, position, pages});
  for (int i = position; i < sequence.computed; ++i) {
    next_.tokens.push_back(sequence.tokens[i]);
    next_.position_starts.push_back(i * model_.shape.width);
  }
  return {first_row, rows, &audio, nullptr, position, static_cast<int>(sequence.tokens.size())};
}

int TextDecoder::Add(Sequence& sequence, const EncodedAudio& audio) {
  const WindowRows window = AddRows(sequence, audio);
  // The beams of a window read its keys and values together.
  if (!next_.windows.empty() && next_.windows.back().audio == &audio &&
      next_.windows.back().attention == nullptr) {
    next_.windows.back().rows += window.rows;
  } else {
    next_.windows.push_back(window);
  }
  if (!sequence.caught_up()) return -1;
  next_.outputs.push_back(std::ssize(next_.tokens) - 1);
  return std::ssize(next_.outputs) - 1;
}

void TextDecoder::AddForAlignment(Sequence& sequence, const EncodedAudio& audio,
                                  nn::Buffer& attention) {
  next_.windows.emplace_back(AddRows(sequence, audio)).attention = &attention;
}

Steps TextDecoder::Run(nn::Queue& queue) {
  const Batch batch = std::exchange(next_, {});
  for (const auto& [from, to] : batch.page_copies) queue.CopyPage(*pages_, from, to);
  Embed(queue, batch);
  for (int layer = 0; layer < model_.shape.layers; ++layer) {
    RunLayer(queue, batch, layer);
    co_yield kPause;
  }
  RunHead(queue, batch);
}

void TextDecoder::Embed(nn::Queue& queue, const Batch& batch) {
  const int rows = std::ssize(batch.tokens);
  const int width = model_.shape.width;
  queue.Embed(*model_.embeddings.matrix, batch.tokens, 1, {wide_.get(), 0, rows, width});
  std::vector<uint32_t> starts(rows);
  for (int row = 0; row < rows; ++row) starts[row] = row * width;
  const std::vector<nn::Rows> parts{{wide_.get(), starts, width},
                                    {model_.positions.get(), batch.position_starts, width}};
  queue.Sum(parts, {}, {stream_.get(), 0, rows, width});
}

void TextDecoder::RunLayer(nn::Queue& queue, const Batch& batch, int index) {
  const Model::Layer& layer = model_.layers[index];
  const int rows = std::ssize(batch.tokens);
  const int width = model_.shape.width;
  const nn::Matrix stream{stream_.get(), 0, rows, width};
  const nn::Matrix attended{attended_.get(), 0, rows, width};

  const nn::Matrix heads{wide_.get(), 0, rows, 3 * width};
  queue.Project(stream, layer.query_key_value.After(layer.self_norm), heads);
  queue.PagedAttention(heads,
                       {.pages = pages_.get(),
                        .layer = index,
                        .query_heads = model_.shape.heads,
                        .scale = scale_,
                        .segments = batch.segments},
                       attended);
  queue.Project(attended, layer.attended.With(PostOp::kAdd), stream);

  const nn::Matrix queries{wide_.get(), 0, rows, width};
  queue.Project(stream, layer.cross_query.After(layer.cross_norm), queries);
  CrossAttend(queue, batch, index, queries, attended);
  queue.Project(attended, layer.cross_attended.With(PostOp::kAdd), stream);

  const nn::Matrix inner{wide_.get(), 0, rows, model_.shape.inner_size};
  queue.Project(stream, layer.up.After(layer.feed_norm, PostOp::kGelu), inner);
  queue.Project(inner, layer.down.With(PostOp::kAdd), stream);
}

void TextDecoder::CrossAttend(nn::Queue& queue, const Batch& batch, int layer,
                              const nn::Matrix& queries, const nn::Matrix& out) const {
  std::vector<nn::CrossSegment> readers;
  std::vector<std::vector<nn::HeadCapture>> watch_lists;
  for (const WindowRows& window : batch.windows) {
    std::vector<nn::HeadCapture>& watched = watch_lists.emplace_back();
    for (size_t i = 0; window.attention != nullptr && i < model_.alignment_heads.size(); ++i) {
      if (model_.alignment_heads[i].layer != layer) continue;
      watched.push_back({model_.alignment_heads[i].head, window.attention,
                         (i * window.length + window.position) * window.audio->ticks});
    }
    readers.push_back({window.first_row, window.rows, window.audio->layers[layer].get(), watched});
  }
  queue.CrossAttention(queries, {scale_, readers}, out);
}

void TextDecoder::RunHead(nn::Queue& queue, const Batch& batch) {
  if (batch.outputs.empty()) return;
  const size_t width = model_.shape.width;
  std::vector<nn::Copy> copies;
  copies.reserve(batch.outputs.size());
  for (const int row : batch.outputs) {
    copies.push_back({stream_.get(), row * width, wide_.get(), copies.size() * width, width});
  }
  queue.CopyAll(copies);
  const int rows = std::ssize(copies);
  model_.device.Reserve(logits_, rows * host_logits_.size());
  queue.Project({wide_.get(), 0, rows, model_.shape.width},
                model_.embeddings.After(model_.final_norm),
                {logits_.get(), 0, rows, model_.shape.vocabulary_size});
}

std::span<float> TextDecoder::Logits(nn::Queue& queue, int index) {
  queue.Download(*logits_, index * host_logits_.size(), host_logits_);
  return host_logits_;
}

}  // namespace parley::speech::whisper

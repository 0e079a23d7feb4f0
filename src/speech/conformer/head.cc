#include "speech/conformer/head.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace parley::speech::conformer {

using nn::PostOp;

Head::Head(transformer::WeightReader& reader, const HeadShape& shape, int encoder_width)
    : device_(reader.device()),
      shape_(shape),
      encoder_width_(encoder_width),
      layers_(shape.layers) {
  const auto read = [&](transformer::Linear& target, const std::string& name, int outputs,
                        int inputs) {
    reader.Join(target, {{name, outputs}}, inputs, {.min_format = nn::TileFormat::kInt8});
  };
  if (!shape.is_transducer()) {
    reader.Join(output_, {{"ctc_head", logit_count()}}, encoder_width,
                {.min_format = nn::TileFormat::kInt8, .kernel = {1}});
    return;
  }
  if (shape.prompts > 0) {
    read(prompt_up_, "prompt_projector.linear_1", shape.prompt_inner_size,
         encoder_width + shape.prompts);
    read(prompt_down_, "prompt_projector.linear_2", encoder_width, shape.prompt_inner_size);
  }
  read(encoder_projection_, "encoder_projector", shape.width, encoder_width);
  read(embeddings_, "decoder.embedding", shape.vocabulary_size, shape.width);
  for (int i = 0; i < shape.layers; ++i) {
    read(layers_[i].input, absl::StrCat("decoder.lstm.*_ih_l", i), 4 * shape.width, shape.width);
    read(layers_[i].hidden, absl::StrCat("decoder.lstm.*_hh_l", i), 4 * shape.width, shape.width);
  }
  read(prediction_projection_, "decoder.decoder_projector", shape.width, shape.width);
  read(output_, "joint.head", logit_count(), shape.width);
}

std::vector<float> Head::Frames(nn::Queue& queue, nn::Matrix encoded,
                                std::span<const int> prompts) const {
  std::vector<std::unique_ptr<nn::Buffer>> buffers;
  const auto project = [&](const transformer::Linear& linear, PostOp post_op, int width) {
    const nn::Matrix out{
        buffers.emplace_back(device_.Allocate(size_t{1} * encoded.rows * width)).get(), 0,
        encoded.rows, width};
    queue.Project(encoded, linear.With(post_op), out);
    encoded = out;
  };
  if (shape_.prompts > 0) {
    const size_t width = encoded.width + shape_.prompts;
    std::vector<float> one_hot(encoded.rows * width);
    for (int row = 0; row < encoded.rows; ++row)
      one_hot[row * width + encoded.width + prompts[row]] = 1;
    nn::Buffer* const joined = buffers.emplace_back(device_.Store(one_hot)).get();
    std::vector<nn::Copy> copies(encoded.rows);
    for (int row = 0; row < encoded.rows; ++row) {
      copies[row] = {encoded.buffer, encoded.RowRange(row, 1).start, joined, row * width,
                     static_cast<size_t>(encoded.width)};
    }
    queue.CopyAll(copies);
    encoded = {joined, 0, encoded.rows, static_cast<int>(width)};
    project(prompt_up_, PostOp::kRelu, shape_.prompt_inner_size);
    project(prompt_down_, PostOp::kStore, encoder_width_);
  }
  if (shape_.is_transducer()) project(encoder_projection_, PostOp::kStore, shape_.width);
  std::vector<float> frames(size_t{1} * encoded.rows * encoded.width);
  queue.Download(*encoded.buffer, encoded.start, frames);
  return frames;
}

void Head::Scorer::Predict(std::span<Prediction* const> predictions) {
  const int rows = std::ssize(predictions);
  const int width = head_.shape_.width;
  // `in_` has a matrix for each part of the state. The output's first holds the embeddings.
  const int parts = 1 + 2 * head_.shape_.layers;
  const auto part = [&](int index) {
    return nn::Matrix{in_.get(), 0, 0, width}.RowRange(index * rows, rows);
  };
  const auto on_host = [&](int index, int row) {
    return &host_[size_t{1} * (index * rows + row) * width];
  };
  host_.assign(size_t{1} * parts * rows * width, 0);
  std::vector<text::TokenId> tokens;
  for (int row = 0; row < rows; ++row) {
    tokens.push_back(predictions[row]->token);
    for (int i = 1; i < parts && predictions[row]->before != nullptr; ++i) {
      std::copy_n(&predictions[row]->before->state[i * width], width, on_host(i, row));
    }
  }
  head_.device_.Reserve(in_, host_.size());
  head_.device_.Reserve(out_, size_t{4} * rows * width);
  const nn::Matrix gates{out_.get(), 0, rows, 4 * width};
  queue_.Upload(host_, *in_, 0);
  nn::Matrix below = part(0);
  queue_.Embed(*head_.embeddings_.matrix, tokens, 1, below);
  for (int index = 1; const Layer& layer : head_.layers_) {
    queue_.Project(below, layer.input.With(PostOp::kStore), gates);
    below = part(index++);
    queue_.Project(below, layer.hidden.With(PostOp::kAdd), gates);
    queue_.Lstm(gates, part(index++), below);
  }
  queue_.Project(below, head_.prediction_projection_.With(PostOp::kStore), part(0));
  queue_.Download(*in_, 0, host_);
  for (int row = 0; row < rows; ++row) {
    std::vector<float>& state = predictions[row]->state;
    state.resize(size_t{1} * parts * width);
    for (int i = 0; i < parts; ++i) std::copy_n(on_host(i, row), width, &state[i * width]);
    predictions[row]->before = nullptr;
  }
}

std::span<float> Head::Scorer::Score(std::span<const Query> queries) {
  std::vector<Prediction*> missing;
  for (const Query& query : queries) {
    if (query.prediction != nullptr && query.prediction->state.empty() &&
        std::ranges::count(missing, query.prediction) == 0) {
      missing.push_back(query.prediction);
    }
  }
  if (!missing.empty()) Predict(missing);

  const int rows = std::ssize(queries);
  const int width = head_.frame_size();
  host_.resize(size_t{1} * rows * width);
  for (float* row = host_.data(); const auto& [frame, prediction] : queries) {
    if (prediction == nullptr) {
      row = std::ranges::copy(frame, row).out;
    } else {
      row = std::transform(frame.begin(), frame.end(), prediction->state.begin(), row,
                           [](float a, float b) { return std::max(a + b, 0.0F); });
    }
  }
  head_.device_.Reserve(in_, host_.size());
  queue_.Upload(host_, *in_, 0);
  host_.resize(size_t{1} * rows * head_.logit_count());
  head_.device_.Reserve(out_, host_.size());
  queue_.Project({in_.get(), 0, rows, width}, head_.output_.With(PostOp::kStore),
                 {out_.get(), 0, rows, head_.logit_count()});
  queue_.Download(*out_, 0, host_);
  return host_;
}

}  // namespace parley::speech::conformer

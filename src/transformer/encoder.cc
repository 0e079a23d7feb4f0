#include "transformer/encoder.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace parley::transformer {

Encoder::Encoder(WeightReader& reader, const std::string& prefix, const EncoderShape& shape,
                 const EncoderNames& names)
    : device_(reader.device()),
      shape_(shape),
      quantized_(reader.quantized()),
      layers_(shape.layers) {
  const int width = shape.width;
  for (int i = 0; i < shape.layers && reader.ok(); ++i) {
    const auto name = [&](const char* part) { return absl::StrCat(prefix, i, ".", part); };
    Layer& layer = layers_[i];
    layer.attention_norm = reader.LayerNorm(name(names.attention_norm), width, shape.norm_epsilon);
    layer.feed_norm = reader.LayerNorm(name(names.feed_norm), width, shape.norm_epsilon);
    // With many rows a product is bound by arithmetic, so fewer bits would save no time.
    const MatrixOptions wide{.narrowest = nn::TileFormat::kInt8};
    reader.Join(layer.query_key_value,
                {{name("self_attn.q_proj"), width},
                 {name("self_attn.k_proj"), width},
                 {name("self_attn.v_proj"), width}},
                width, wide);
    reader.Join(layer.attended, {{name("self_attn.out_proj"), width}}, width, wide);
    reader.Join(layer.up, {{name(names.up), shape.inner_size}}, width, wide);
    reader.Join(layer.down, {{name(names.down), width}}, shape.inner_size, wide);
  }
}

Steps Encoder::Run(nn::Queue& queue, nn::Matrix stream) const {
  const int width = shape_.width;
  const int head_size = width / shape_.heads;
  const auto all_heads = device_.Allocate(size_t{3} * stream.rows * width);
  const auto attended_rows = device_.Allocate(size_t{kBlockRows} * width);
  const auto inner_rows = device_.Allocate(size_t{kBlockRows} * shape_.inner_size);
  const auto memory = device_.AllocateMemory({stream.rows, shape_.heads, head_size, quantized_});
  const nn::Matrix heads{all_heads.get(), 0, stream.rows, 3 * width};
  const float scale = 1 / std::sqrt(static_cast<float>(head_size));
  for (const Layer& layer : layers_) {
    for (int first = 0; first < stream.rows; first += kBlockRows) {
      const int rows = std::min(kBlockRows, stream.rows - first);
      queue.Project(stream.SomeRows(first, rows), layer.query_key_value.After(layer.attention_norm),
                    heads.SomeRows(first, rows));
      co_yield kPause;
    }
    queue.Memorize(heads.SomeColumns(width, width), heads.SomeColumns(2 * width, width), *memory);
    for (int first = 0; first < stream.rows; first += kBlockRows) {
      const int rows = std::min(kBlockRows, stream.rows - first);
      const nn::Matrix block = stream.SomeRows(first, rows);
      const nn::Matrix attended{attended_rows.get(), 0, rows, width};
      const nn::Matrix inner{inner_rows.get(), 0, rows, shape_.inner_size};
      const nn::MemoryReader reader{.rows = rows, .memory = memory.get()};
      queue.AttendMemory(heads.SomeRows(first, rows).SomeColumns(0, width), {scale, {&reader, 1}},
                         attended);
      queue.Project(attended, layer.attended.With(nn::Finish::kAdd), block);
      co_yield kPause;
      queue.Project(block, layer.up.After(layer.feed_norm, shape_.activation), inner);
      queue.Project(inner, layer.down.With(nn::Finish::kAdd), block);
      co_yield kPause;
    }
  }
}

}  // namespace parley::transformer

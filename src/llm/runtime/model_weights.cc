#include "llm/runtime/model_weights.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace parley::llm {
namespace {

using transformer::WeightReader;

// A model of up to this width keeps 8 bits for its queries, keys and values. In SmolLM2-135M they
// are 9% more bytes, and otherwise cause over half of int4's loss.
constexpr int kNarrow = 1024;

ModelWeights::Norm ReadNorm(WeightReader& reader, const Architecture& model,
                            const std::string& name, int size) {
  return reader.RmsNorm(name, size, model.norm_epsilon, model.norm_offset);
}

// Attention turns the pairs (i, i + head_size / 2), but a partial RoPE pairs dimensions within its
// own part. Queries and keys that are reordered alike have the same products.
std::vector<int> QkvRows(const Architecture& model) {
  std::vector<int> rows(model.query_size() + 2 * model.kv_size());
  std::iota(rows.begin(), rows.end(), 0);
  const ptrdiff_t pairs = std::ssize(model.rotaries[0].frequencies);
  for (ptrdiff_t head = 0; head < model.heads + model.kv_heads; ++head) {
    const auto first = rows.begin() + head * model.head_size;
    std::rotate(first + pairs, first + 2 * pairs, first + model.head_size / 2 + pairs);
  }
  return rows;
}

// The checkpoint has the gate first.
std::vector<int> GateUpRows(const Architecture& model) {
  std::vector<int> rows(size_t{2} * model.inner_size);
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::rotate(rows, rows.begin() + model.inner_size);
  return rows;
}

void ReadLayer(WeightReader& reader, const Architecture& model, const std::string& prefix,
               ModelWeights::Layer& layer) {
  const int hidden = model.hidden_size;
  const std::string attention = prefix + "self_attn.";
  const auto norm = [&](const char* name) {
    return ReadNorm(reader, model, prefix + name, hidden);
  };
  layer.attention_norm = norm("input_layernorm");
  layer.mlp_norm = norm("post_attention_layernorm");
  if (model.post_norms) {
    layer.post_attention_norm = std::exchange(layer.mlp_norm, norm("pre_feedforward_layernorm"));
    layer.post_mlp_norm = norm("post_feedforward_layernorm");
  }
  if (model.qk_norms) {
    layer.query_norm = ReadNorm(reader, model, attention + "q_norm", model.head_size);
    layer.key_norm = ReadNorm(reader, model, attention + "k_norm", model.head_size);
  }
  const nn::TileFormat qkv = hidden <= kNarrow ? nn::TileFormat::kInt8 : nn::TileFormat::kInt4;
  if (model.fused) {
    reader.Join(layer.qkv, {{attention + "qkv_proj", model.query_size() + 2 * model.kv_size()}},
                hidden, {.min_format = qkv, .rows = QkvRows(model)});
  } else {
    reader.Join(layer.qkv,
                {{attention + "q_proj", model.query_size()},
                 {attention + "k_proj", model.kv_size()},
                 {attention + "v_proj", model.kv_size()}},
                hidden, {.min_format = qkv});
  }
  reader.Join(layer.out, {{attention + "o_proj", hidden}}, model.query_size());
  if (model.fused) {
    reader.Join(layer.gate_up, {{prefix + "mlp.gate_up_proj", 2 * model.inner_size}}, hidden,
                {.gated = true, .rows = GateUpRows(model)});
  } else {
    reader.Join(
        layer.gate_up,
        {{prefix + "mlp.gate_proj", model.inner_size}, {prefix + "mlp.up_proj", model.inner_size}},
        hidden, {.gated = true});
  }
  reader.Join(layer.down, {{prefix + "mlp.down_proj", hidden}}, model.inner_size);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ModelWeights>> ModelWeights::Load(
    const std::filesystem::path& folder, const Architecture& model,
    const transformer::WeightOptions& options, const nn::Device& device, Executor& executor) {
  PARLEY_ASSIGN_OR_RETURN(WeightReader reader, WeightReader::Open(folder, options, device));
  auto weights = std::make_unique<ModelWeights>();
  std::string prefix = "model.";
  for (const char* other :
       {"language_model.model.", "model.language_model.", "model.text_model.", ""}) {
    if (reader.Has(absl::StrCat(other, "embed_tokens.weight"))) prefix = other;
  }
  // The embeddings and the LM head keep at least 8 bits: every logit depends on them directly.
  const transformer::MatrixOptions wide{.min_format = nn::TileFormat::kInt8};
  reader.Join(weights->embeddings, {{prefix + "embed_tokens", model.vocabulary_size}},
              model.hidden_size, wide);
  weights->layers.resize(model.layers.size());
  for (size_t i = 0; i < weights->layers.size() && reader.ok(); ++i) {
    ReadLayer(reader, model, absl::StrCat(prefix, "layers.", i, "."), weights->layers[i]);
  }
  weights->final_norm = ReadNorm(reader, model, prefix + "norm", model.hidden_size);
  if (!model.tied) {
    const char* name = prefix.starts_with("language_model") ? "language_model.lm_head" : "lm_head";
    reader.Join(weights->lm_head, {{name, model.vocabulary_size}}, model.hidden_size, wide);
  }
  PARLEY_ASSIGN_OR_RETURN(weights->storage, reader.Finish("weights", executor));
  weights->step_bytes = weights->storage.bytes - (model.tied ? 0 : weights->embeddings.bytes);
  return weights;
}

}  // namespace parley::llm

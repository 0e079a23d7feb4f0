#include "llm/runtime/model_weights.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/cache_dir.h"
#include "base/status_macros.h"
#include "hub/safetensors/checkpoint.h"
#include "llm/runtime/team.h"

namespace parley::llm {
namespace {

using hub::Checkpoint;
using hub::StoredTensor;
using nn::kTileOutputs;

// Of nn::TiledMatrix, and of the order of the matrices here.
constexpr uint32_t kCacheVersion = 1;
constexpr std::align_val_t kAlignment{64};

struct Source {
  std::string name;  // without ".weight"
  int outputs;
};

// Matrices that share their input, and so become one.
struct Joined {
  // Which row of which part an output is. Past the end, the part is null.
  std::pair<const StoredTensor*, int> RowAt(const std::vector<const StoredTensor*>& of,
                                            int output) const {
    if (gated) {
      constexpr int kHalf = kTileOutputs / 2;
      const int row = output / kTileOutputs * kHalf + output % kHalf;
      return {row < sizes[0] ? of[output / kHalf % 2] : nullptr, row};
    }
    for (size_t i = 0; i < sizes.size(); output -= sizes[i++]) {
      if (output < sizes[i]) return {of[i], output};
    }
    return {nullptr, 0};
  }

  ModelWeights::Linear* target = nullptr;
  nn::TiledMatrix tiled;
  bool gated = false;
  std::vector<int> sizes;
  std::vector<const StoredTensor*> weights;
  std::vector<const StoredTensor*> biases;  // each may be null
};

// Finds and checks every tensor before any is converted.
class Reader {
 public:
  Reader(const Checkpoint& checkpoint, const Architecture& model, nn::TileFormat format,
         const nn::Device& device)
      : checkpoint_(checkpoint), model_(model), format_(format), device_(device) {}

  absl::StatusOr<std::vector<Joined>> Read(ModelWeights& weights) {
    std::string prefix = "model.";
    for (const char* other : {"language_model.model.", "model.language_model.", ""}) {
      if (checkpoint_.Has(absl::StrCat(other, "embed_tokens.weight"))) prefix = other;
    }
    // Every token's logit depends on these directly, so they keep at least 8 bits.
    const nn::TileFormat wide = format_ == nn::TileFormat::kInt4 ? nn::TileFormat::kInt8 : format_;
    Join(weights.embeddings, {{prefix + "embed_tokens", model_.vocabulary_size}},
         model_.hidden_size)
        .tiled.format = wide;
    weights.layers.resize(model_.layers.size());
    for (size_t i = 0; i < weights.layers.size() && status_.ok(); ++i) {
      ReadLayer(absl::StrCat(prefix, "layers.", i, "."), weights.layers[i]);
    }
    weights.final_norm = Norm(prefix + "norm", model_.hidden_size);
    if (!model_.tied) {
      const char* name =
          prefix.starts_with("language_model") ? "language_model.lm_head" : "lm_head";
      Join(weights.own_head, {{name, model_.vocabulary_size}}, model_.hidden_size).tiled.format =
          wide;
    }
    PARLEY_RETURN_IF_ERROR(status_);
    weights.parameters = parameters_;
    return std::move(matrices_);
  }

 private:
  void ReadLayer(const std::string& prefix, ModelWeights::Layer& layer) {
    const int hidden = model_.hidden_size;
    const std::string attention = prefix + "self_attn.";
    layer.attention_norm = Norm(prefix + "input_layernorm", hidden);
    layer.feed_norm = Norm(prefix + "post_attention_layernorm", hidden);
    if (model_.output_norms) {
      layer.attended_norm =
          std::exchange(layer.feed_norm, Norm(prefix + "pre_feedforward_layernorm", hidden));
      layer.fed_norm = Norm(prefix + "post_feedforward_layernorm", hidden);
    }
    if (model_.head_norms) {
      layer.query_norm = Norm(attention + "q_norm", model_.head_size);
      layer.key_norm = Norm(attention + "k_norm", model_.head_size);
    }
    Join(layer.query_key_value,
         {{attention + "q_proj", model_.query_size()},
          {attention + "k_proj", model_.kv_size()},
          {attention + "v_proj", model_.kv_size()}},
         hidden);
    Join(layer.attended, {{attention + "o_proj", hidden}}, model_.query_size());
    Joined& gated = Join(layer.gate_and_up,
                         {{prefix + "mlp.gate_proj", model_.inner_size},
                          {prefix + "mlp.up_proj", model_.inner_size}},
                         hidden);
    gated.gated = true;
    gated.tiled.outputs = (gated.tiled.outputs + kTileOutputs - 1) / kTileOutputs * kTileOutputs;
    Join(layer.down, {{prefix + "mlp.down_proj", hidden}}, model_.inner_size);
  }

  const StoredTensor* Find(const std::string& name, const std::vector<int64_t>& shape) {
    const absl::StatusOr<const StoredTensor*> tensor = checkpoint_.Find(name, shape);
    status_.Update(tensor.status());
    if (tensor.ok()) parameters_ += (*tensor)->elements;
    return tensor.value_or(nullptr);
  }

  ModelWeights::Norm Norm(const std::string& name, int size) {
    const StoredTensor* tensor = Find(name + ".weight", {size});
    if (tensor == nullptr) return nullptr;
    std::vector<float> values(size);
    status_.Update(tensor->Read(0, values));
    for (float& value : values) value += model_.norm_offset;
    return device_.Store(values);
  }

  Joined& Join(ModelWeights::Linear& target, const std::vector<Source>& sources, int inputs) {
    Joined& joined = matrices_.emplace_back(
        Joined{.target = &target, .tiled = {.format = format_, .inputs = inputs}});
    for (const auto& [name, outputs] : sources) {
      joined.tiled.outputs += outputs;
      joined.sizes.push_back(outputs);
      joined.weights.push_back(Find(name + ".weight", {outputs, inputs}));
      const bool has_bias = checkpoint_.Has(name + ".bias");
      joined.biases.push_back(has_bias ? Find(name + ".bias", {outputs}) : nullptr);
    }
    return joined;
  }

  const Checkpoint& checkpoint_;
  const Architecture& model_;
  const nn::TileFormat format_;
  const nn::Device& device_;
  std::vector<Joined> matrices_;
  int64_t parameters_ = 0;
  absl::Status status_;
};

// `out` is zeros, in rows of `width`.
absl::Status ReadRows(const Joined& joined, const std::vector<const StoredTensor*>& parts,
                      int first, size_t width, std::span<float> out) {
  for (size_t i = 0; i < out.size() / width; ++i) {
    const auto [tensor, row] = joined.RowAt(parts, first + i);
    if (tensor != nullptr)
      PARLEY_RETURN_IF_ERROR(tensor->Read(row * width, out.subspan(i * width, width)));
  }
  return absl::OkStatus();
}

absl::StatusOr<DerivedFile::Sections> Pack(const std::vector<Joined>& matrices,
                                           Executor& executor) {
  DerivedFile::Sections sections;
  Team team(executor, WorkClass::kFiles);
  for (const Joined& joined : matrices) {
    const nn::TiledMatrix& tiled = joined.tiled;
    const std::shared_ptr<std::byte> bytes(
        static_cast<std::byte*>(operator new(tiled.bytes(), kAlignment)),
        [](std::byte* memory) { operator delete(memory, kAlignment); });
    std::vector<absl::Status> statuses(tiled.tiles());
    team.Recruit();
    team.For(tiled.tiles(), [&](int tile) {
      std::vector<float> rows(size_t{kTileOutputs} * tiled.inputs);
      statuses[tile] = ReadRows(joined, joined.weights, tile * kTileOutputs, tiled.inputs, rows);
      if (statuses[tile].ok()) tiled.PackTile(rows, bytes.get() + tile * tiled.tile_bytes());
    });
    for (const absl::Status& status : statuses) PARLEY_RETURN_IF_ERROR(status);
    sections.emplace_back(std::span<const std::byte>(bytes.get(), tiled.bytes()), bytes);
  }
  return sections;
}

absl::Status Install(const Joined& joined, std::span<const std::byte> bytes,
                     const nn::Device& device) {
  nn::TiledMatrix tiled = joined.tiled;
  if (bytes.size() != tiled.bytes()) {
    return absl::DataLossError("the model's files changed during the load; load it again");
  }
  tiled.data = bytes.data();
  joined.target->matrix = device.Adopt(tiled);
  if (std::ranges::count(joined.biases, nullptr) == std::ssize(joined.biases))
    return absl::OkStatus();
  std::vector<float> bias(size_t{kTileOutputs} * tiled.tiles());
  PARLEY_RETURN_IF_ERROR(ReadRows(joined, joined.biases, 0, 1, bias));
  joined.target->bias = device.Store(bias);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<ModelWeights>> ModelWeights::Load(
    const std::filesystem::path& folder, const Architecture& model, const Options& options,
    const nn::Device& device, Executor& executor) {
  PARLEY_ASSIGN_OR_RETURN(const Checkpoint checkpoint, Checkpoint::Open(folder));
  auto weights = std::make_unique<ModelWeights>();
  PARLEY_ASSIGN_OR_RETURN(const std::vector<Joined> matrices,
                          Reader(checkpoint, model, options.format, device).Read(*weights));
  const auto pack = [&] { return Pack(matrices, executor); };
  if (options.format == nn::TileFormat::kFp32) {
    // A copy on disk would be larger than the checkpoint, and save little time.
    PARLEY_ASSIGN_OR_RETURN(DerivedFile::Sections sections, pack());
    weights->storage = DerivedFile(std::move(sections));
  } else {
    DerivedFile::Recipe recipe{
        .folder = (options.cache_dir.empty() ? CacheDir() : options.cache_dir) / "derived",
        .kind = options.format == nn::TileFormat::kInt8 ? "weights-int8" : "weights-int4",
        .version = kCacheVersion,
        .sources = checkpoint.files()};
    recipe.sources.push_back(folder / "config.json");
    PARLEY_ASSIGN_OR_RETURN(weights->storage, DerivedFile::OpenOrBuild(recipe, pack));
  }
  for (size_t i = 0; i < matrices.size(); ++i) {
    PARLEY_RETURN_IF_ERROR(Install(matrices[i], weights->storage.section<std::byte>(i), device));
    if (i > 0 || model.tied) weights->step_bytes += matrices[i].tiled.bytes();
  }
  return weights;
}

}  // namespace parley::llm

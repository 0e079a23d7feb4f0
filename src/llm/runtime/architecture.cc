#include "llm/runtime/architecture.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "llm/runtime/families/families.h"

namespace parley::llm {
namespace {

constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadSize = 1024;
constexpr int kMaxVocabulary = 1 << 20;

struct Family {
  std::string_view model_type;
  Architecture (*read)(const ModelConfig&);
};

constexpr Family kFamilies[] = {
    {"llama", Llama},
    {"qwen2", Qwen2},
    {"qwen3", Qwen3},
    {"gemma3_text", Gemma3},
    {"gemma3", Gemma3},
    {"mistral", Mistral},
    {"ministral", Mistral},
    {"phi3", Phi3},
    {"smollm3", SmolLm3},
    {"idefics3", SmolVlmDecoder},
    {"smolvlm", SmolVlmDecoder},
    {"qwen2_audio", Qwen2AudioDecoder},
};

}  // namespace

ModelConfig TextConfig(const ModelConfig& whole, const std::string& type) {
  ModelConfig config = whole.Object("text_config");
  if (config.Text("model_type", type) != type) {
    config.Refuse("model_type", "in text_config it must be " + type);
  }
  return config;
}

Architecture ReadCommon(const ModelConfig& config, const Defaults& defaults) {
  Architecture model{
      .vocabulary_size = config.Count("vocab_size", defaults.vocabulary_size, kMaxVocabulary),
      .context_length = config.Count("max_position_embeddings", defaults.context_length),
      .hidden_size = config.Count("hidden_size", defaults.hidden_size, ModelConfig::kMaxWidth),
      .inner_size = config.Count("intermediate_size", defaults.inner_size, ModelConfig::kMaxWidth),
      .heads = config.Count("num_attention_heads", defaults.heads, kMaxHeads),
      .norm_epsilon = static_cast<float>(config.Number("rms_norm_eps", defaults.norm_epsilon)),
      .tied = config.Flag("tie_word_embeddings", defaults.tied)};
  model.layers.resize(config.Count("num_hidden_layers", defaults.layers, ModelConfig::kMaxLayers));
  model.kv_heads =
      config.Count("num_key_value_heads", defaults.kv_heads > 0 ? defaults.kv_heads : model.heads);
  const int divided = std::clamp(model.hidden_size / model.heads, 1, kMaxHeadSize);
  model.head_size =
      config.Count("head_dim", defaults.head_size > 0 ? defaults.head_size : divided, kMaxHeadSize);
  model.attention_scale = 1 / std::sqrt(static_cast<float>(model.head_size));
  if (model.heads % model.kv_heads != 0) {
    config.Refuse("num_key_value_heads", "must divide num_attention_heads");
  }
  if (model.head_size % 2 != 0) config.Refuse("head_dim", "must be even");
  return model;
}

std::vector<bool> SlidingLayers(const ModelConfig& config, const Architecture& model,
                                const std::function<bool(int layer)>& slides) {
  const std::vector<std::string> types = config.Texts("layer_types");
  const bool listed = types.size() == model.layers.size();
  const auto known = [](const std::string& type) {
    return type == "sliding_attention" || type == "full_attention";
  };
  if ((!listed && !types.empty()) || !std::ranges::all_of(types, known)) {
    config.Refuse("layer_types", "must have sliding_attention or full_attention for each layer");
  }
  std::vector<bool> sliding(model.layers.size());
  for (int i = 0; i < std::ssize(sliding); ++i) {
    sliding[i] = listed ? types[i] == "sliding_attention" : slides(i);
  }
  return sliding;
}

ModelConfig RopeParameters(const ModelConfig& config) {
  return config.Object(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

absl::StatusOr<Architecture> ReadArchitecture(const std::filesystem::path& config_file) {
  PARLEY_ASSIGN_OR_RETURN(const ModelConfig config, ModelConfig::Read(config_file));
  const std::string type = config.Text("model_type", "");
  const Family* family = std::ranges::find(kFamilies, type, &Family::model_type);
  if (family == std::end(kFamilies)) {
    const auto name_of = [](std::string* text, const Family& each) {
      text->append(each.model_type);
    };
    config.Refuse("model_type", "must be one of " + absl::StrJoin(kFamilies, ", ", name_of));
    return config.status();
  }
  config.RefuseQuantized();
  Architecture model = family->read(config);
  model.name = type;
  model.context_length = std::max(model.context_length, model.rotaries[0].context_length);
  PARLEY_RETURN_IF_ERROR(config.status());
  return model;
}

}  // namespace parley::llm

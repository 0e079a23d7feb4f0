#include "embedding/encoder_settings.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "json/json.h"

namespace parley::embedding {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr int kMaxTokens = 1 << 15;

// In the order of Pooling. sentence-transformers writes either the name or the flag.
struct Mode {
  std::string_view name;
  std::string_view flag;
};
constexpr auto kModes = std::to_array<Mode>({{"mean", "pooling_mode_mean_tokens"},
                                             {"cls", "pooling_mode_cls_token"},
                                             {"max", "pooling_mode_max_tokens"},
                                             {"lasttoken", "pooling_mode_lasttoken"}});

// Exports often leave out the pooling's file. These families were trained on their first token.
constexpr auto kClsFamilies = std::to_array<std::string_view>(
    {"bge-", "arctic-embed", "mxbai-embed-large", "uae-large", "granite-embedding", "-dot-v1",
     "gte-base-en", "gte-large-en", "gte-multilingual", "gte-modernbert"});

// These count their positions from 2.
constexpr auto kOffsetTypes =
    std::to_array<std::string_view>({"roberta", "xlm-roberta", "camembert", "mpnet"});

// Null if no folder has the file.
absl::StatusOr<Json> ReadJson(std::span<const fs::path> folders, std::string_view name) {
  for (const fs::path& folder : folders) {
    if (std::error_code ignored; !fs::is_regular_file(folder / name, ignored)) continue;
    PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(folder / name, kMaxFileBytes));
    return ParseJson(text, (folder / name).native());
  }
  return Json();
}

std::string TextOf(const Json& object, std::string_view key) {
  const Json* value = Member(object, key);
  return value == nullptr ? "" : PlainText(*value);
}

// 0 where there is none. A tokenizer without a limit states 1e30.
int CountOf(const Json& object, std::string_view key) {
  const Json* value = Member(object, key);
  const bool real = value != nullptr && value->is_number() && *value >= 1 && *value < 1e9;
  return real ? value->get<int>() : 0;
}

int MaxTokens(const Json& config, const Json& tokenizer, int first_position) {
  int positions = std::max(0, CountOf(config, "max_position_embeddings") - first_position);
  // A tokenizer's length is often only that at which the model was trained.
  if (positions == 0) positions = CountOf(tokenizer, "model_max_length");
  return positions == 0 ? EncoderSettings().max_tokens : std::min(positions, kMaxTokens);
}

absl::Status ReadPooling(const Json& file, Pooling& pooling) {
  std::vector<std::string> chosen;
  for (const auto& item : file.items()) {
    if (item.key() == "pooling_mode") chosen.push_back(PlainText(item.value()));
    if (item.key().starts_with("pooling_mode_") && item.value() == true)
      chosen.push_back(item.key());
  }
  const auto* mode = std::ranges::find_if(kModes, [&](const Mode& each) {
    return chosen.size() == 1 && (chosen[0] == each.name || chosen[0] == each.flag);
  });
  if (mode == kModes.end()) {
    return Invalid("1_Pooling/config.json must choose one of mean, cls, max and lasttoken");
  }
  pooling = static_cast<Pooling>(mode - kModes.begin());
  return absl::OkStatus();
}

Pooling UsualPooling(const Json& config, const fs::path& folder) {
  std::string names = TextOf(config, "_name_or_path");
  // Far enough up for the hub's OWNER--NAME/snapshots/COMMIT.
  fs::path outer = folder;
  for (int i = 0; i < 3; ++i, outer = outer.parent_path()) names += " " + outer.filename().string();
  const auto named = [&](std::string_view part) {
    return absl::StrContainsIgnoreCase(names, part);
  };
  if (named("qwen3-embedding")) return Pooling::kLastToken;
  return std::ranges::any_of(kClsFamilies, named) ? Pooling::kCls : Pooling::kMean;
}

}  // namespace

std::string_view NameOf(Pooling pooling) { return kModes[static_cast<size_t>(pooling)].name; }

absl::StatusOr<EncoderSettings> EncoderSettings::Read(std::span<const fs::path> folders) {
  PARLEY_ASSIGN_OR_RETURN(const Json config, ReadJson(folders, "config.json"));
  PARLEY_ASSIGN_OR_RETURN(const Json tokenizer, ReadJson(folders, "tokenizer_config.json"));
  PARLEY_ASSIGN_OR_RETURN(const Json pooling, ReadJson(folders, "1_Pooling/config.json"));
  PARLEY_ASSIGN_OR_RETURN(const Json modules, ReadJson(folders, "modules.json"));
  const int first_position =
      std::ranges::count(kOffsetTypes, TextOf(config, "model_type")) > 0 ? 2 : 0;
  EncoderSettings settings{.max_tokens = MaxTokens(config, tokenizer, first_position),
                           .normalize = modules.is_null(),
                           .pooling = UsualPooling(config, folders.front()),
                           .pooling_is_assumed = pooling.is_null(),
                           .heads = CountOf(config, "num_attention_heads"),
                           .first_position = first_position};
  if (const Json* epsilon = Member(config, "layer_norm_eps"); epsilon && epsilon->is_number()) {
    settings.norm_epsilon = epsilon->get<float>();
  }
  if (!pooling.is_null()) settings.pooling_fault = ReadPooling(pooling, settings.pooling);
  for (const Json& module : modules) {
    const std::string type = TextOf(module, "type");
    if (type.ends_with(".Normalize")) {
      settings.normalize = true;
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Pooling")) {
      settings.pooling_fault =
          Invalid("modules.json has a step that the graph lacks, such as Dense; ",
                  "export the model with the output sentence_embedding");
    }
  }
  return settings;
}

absl::Status CheckEncoderConfig(const fs::path& folder) {
  PARLEY_ASSIGN_OR_RETURN(const Json config, ReadJson({&folder, 1}, "config.json"));
  const std::string architectures = TextOf(config, "architectures");
  for (const char* head : {"ForCausalLM", "LMHeadModel", "ForConditionalGeneration"}) {
    if (!absl::StrContains(architectures, head)) continue;
    return Invalid("it has only ONNX weights, and is no sentence encoder; choose a repository for ",
                   "transformers, with safetensors weights");
  }
  return absl::OkStatus();
}

}  // namespace parley::embedding

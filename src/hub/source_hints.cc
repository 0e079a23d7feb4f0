#include "hub/source_hints.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "hub/cache_files.h"
#include "hub/repository.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

struct Publisher {
  std::string_view name_prefix;
  std::string_view owner;
};

constexpr auto kPublishers = std::to_array<Publisher>({{"whisper-", "openai"},
                                                       {"distil-", "distil-whisper"},
                                                       {"parakeet-", "nvidia"},
                                                       {"nemotron-", "nvidia"},
                                                       {"smol", "HuggingFaceTB"},
                                                       {"qwen", "Qwen"},
                                                       {"gemma-", "google"},
                                                       {"llama-", "meta-llama"}});
// The names that OpenAI's own program takes.
constexpr auto kWhisperSizes = std::to_array<std::string_view>(
    {"tiny", "tiny.en", "base", "base.en", "small", "small.en", "medium", "medium.en", "large",
     "large-v2", "large-v3", "large-v3-turbo"});

bool IsGgufName(std::string_view name) { return absl::EndsWithIgnoreCase(name, ".gguf"); }

// The published name that a short name or a web address stands for, or empty.
std::string FullName(std::string_view source) {
  if (source == "turbo") source = kWhisperSizes.back();
  if (std::ranges::count(kWhisperSizes, source) > 0) return absl::StrCat("openai/whisper-", source);
  if (absl::ConsumeSuffix(&source, ".zip")) {
    const std::string name = fs::path(source).filename();
    return IsVoskName(name) ? name : "";
  }
  absl::ConsumePrefix(&source, "https://");
  if (absl::ConsumePrefix(&source, "huggingface.co/") || absl::ConsumePrefix(&source, "hf.co/")) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(source, '/');
    const std::string id = absl::StrCat(parts.first, "/", parts.second);
    return RepositoryName::Parse(id) ? id : "";
  }
  for (const auto& [prefix, owner] : kPublishers) {
    std::string id = absl::StrCat(owner, "/", source);
    if (absl::StartsWithIgnoreCase(source, prefix) && RepositoryName::Parse(id)) return id;
  }
  return "";
}

std::string Suggest(std::string_view names) {
  return names.empty() ? "" : absl::StrCat("; did you mean ", names, "?");
}

}  // namespace

absl::Status RefuseGguf(std::string_view what, std::string_view original) {
  return Invalid(what, " is a GGUF or GGML model, which Parley does not read; name the original ",
                 "with safetensors weights", original.empty() ? "" : ", ", original,
                 ", which Parley quantizes by itself");
}

bool HoldsOnlyGguf(const fs::path& folder) {
  bool found = false;
  for (const fs::path& path : Children(folder)) {
    const std::string name = path.filename();
    if (name.starts_with('.')) continue;
    if (IsFolder(path) || name.ends_with(".safetensors") || name.ends_with(".onnx") ||
        name.ends_with(".mdl")) {
      return false;
    }
    found |= IsGgufName(name);
  }
  return found;
}

absl::Status RefuseFile(const fs::path& file) {
  std::string magic(4, '\0');
  if (IsFile(file)) std::ifstream(file, std::ios::binary).read(magic.data(), 4);
  const std::string name = file;
  if (magic == "GGUF" || magic == "lmgg" || IsGgufName(name)) return RefuseGguf(name);
  const auto ends_with_any = [&](std::initializer_list<std::string_view> ends) {
    return std::ranges::any_of(ends, [&](auto end) { return absl::EndsWithIgnoreCase(name, end); });
  };
  std::string remedy = "name a folder, or a published name such as openai/whisper-base";
  if (ends_with_any({".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z"})) {
    remedy = "unpack it";
  } else if (ends_with_any({".safetensors", ".json", ".mdl", ".fst", ".conf"})) {
    remedy = "name the folder of the model that it is part of";
  } else if (ends_with_any({".pt", ".pth", ".bin", ".ckpt", ".nemo"})) {
    remedy = "use the model's version for transformers, with config.json and safetensors weights";
  } else if (ends_with_any({".onnx"})) {
    remedy = "only `parley serve` and `parley speak` take an ONNX file";
  }
  return Invalid(name, " is a file, but a model is a folder; ", remedy);
}

absl::Status RefuseName(std::string_view source, std::span<const CachedModel> cached) {
  if (IsGgufName(source)) return RefuseGguf(source);
  std::string hint = SuggestCached(source, cached);
  if (hint.empty()) hint = Suggest(FullName(source));
  if (hint.empty()) hint = " such as openai/whisper-base or vosk-model-small-en-us-0.15";
  return absl::NotFoundError(
      absl::StrCat("the model \"", source, "\" is neither a folder nor a published name", hint));
}

std::string SuggestCached(std::string_view name, std::span<const CachedModel> cached) {
  std::vector<std::string_view> meant;
  for (const CachedModel& model : cached) {
    const std::string_view id = std::string_view(model.name).substr(0, model.name.find('@'));
    std::string_view own = id.substr(id.find('/') + 1);
    absl::ConsumePrefix(&own, kVoskPrefix);
    if (absl::EqualsIgnoreCase(name, id) || absl::EqualsIgnoreCase(name, own)) {
      meant.push_back(model.name);
    }
  }
  return Suggest(absl::StrJoin(meant, " or "));
}

}  // namespace parley::hub

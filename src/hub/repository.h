// Names and files of a model repository on the Hugging Face hub. What these functions accept or
// return is safe in a path and in an address.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "hub/safetensors/checkpoint.h"

namespace parley::hub {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr auto kOptionalFiles = std::to_array<std::string_view>(
    {"chat_template.jinja", "chat_template.json", "generation_config.json",
     "preprocessor_config.json", "processor_config.json", "special_tokens_map.json",
     "tokenizer_config.json"});

// A sentence encoder's graph, its weights if those are too large for that, and its optional files.
inline constexpr std::string_view kEncoderGraph = "onnx/model.onnx";
inline constexpr std::string_view kEncoderData = "onnx/model.onnx_data";
inline constexpr auto kEncoderFiles = std::to_array<std::string_view>(
    {"1_Pooling/config.json", "modules.json", "special_tokens_map.json", "tokenizer_config.json",
     kEncoderData, kEncoderGraph});

// Whether a model with those files is taken as ONNX, and not as safetensors.
bool IsEncoder(absl::FunctionRef<bool(std::string_view)> has);

// What a model needs besides its weights, given which files it has: its config, and its tokenizer
// as tokenizer.json or else as the files of a BPE.
std::vector<std::string_view> RequiredFiles(absl::FunctionRef<bool(std::string_view)> has);

struct RepositoryName {
  // From OWNER/NAME[@REVISION][:VOICE].
  static std::optional<RepositoryName> Parse(std::string_view source);

  std::string id;        // OWNER/NAME
  std::string revision;  // a branch, tag or commit; empty if none was given
  std::string voice;     // one Piper voice of the repository: VOICE.onnx in any folder
};

// Whether `name` is safe as a file name and in a URL.
bool IsPlainName(std::string_view name);
bool IsSha1(std::string_view hex);
bool IsSha256(std::string_view hex);

// The hub's list of a revision's files.
struct Listing {
  std::string commit;
  std::vector<std::string> files;   // those with plain names, outside any folder, and kEncoderFiles
  std::vector<std::string> voices;  // the .onnx files with an .onnx.json, in any folder
  bool has_gguf = false;            // in any folder
  std::string base_model;           // the repository that this one was made from, or empty
};

std::optional<Listing> ParseListing(std::string_view json);

// ReadShardNames, within the limits of a download.
absl::StatusOr<std::set<std::string>> ShardsToFetch(const std::filesystem::path& index);

}  // namespace parley::hub

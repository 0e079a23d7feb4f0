#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/common/command.h"
#include "cli/common/engine_flags.h"
#include "serving/models/llm/llm_config.h"

namespace parley::cli {

inline constexpr const char* kDefaultLanguageModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
// Small models ramble at 1.
inline constexpr double kDefaultTemperature = 0.3;

// The flags of every command that runs a language model: its caches, its limits and speculation.
class LanguageFlags {
 public:
  // The new flags point into this object.
  void AddTo(std::vector<Flag>& flags);

  bool any_given() const;

  // Downloads the draft model if need be.
  absl::StatusOr<serving::LlmSettings> Settings(const EngineFlags& engine) const;

 private:
  std::optional<int> kv_cache_mb_;
  std::optional<int> max_context_;
  std::string speculation_;
  std::string draft_model_;
  std::optional<int> max_image_pixels_;
  std::optional<int> max_audio_seconds_;
  std::optional<int> media_cache_mb_;
  std::optional<int> image_tiles_;
};

}  // namespace parley::cli

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "serving/models/llm/llm_config.h"

namespace parley::cli {

inline constexpr const char* kDefaultLanguageModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
// Small models ramble at 1.
inline constexpr double kDefaultTemperature = 0.3;

// The flags of every command that runs a language model: --kv-cache-mb, --max-context,
// --speculation and --draft-model.
class LanguageFlags {
 public:
  // The new flags point into this object.
  void AddTo(std::vector<Flag>& flags);

  bool any_given() const;

  // Downloads the draft model if need be.
  absl::StatusOr<serving::LlmSettings> Settings(Precision precision) const;

 private:
  std::optional<int> kv_cache_mb_;
  std::optional<int> max_context_;
  std::string speculation_;
  std::string draft_model_;
};

}  // namespace parley::cli

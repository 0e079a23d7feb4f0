#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/common/command.h"
#include "cli/common/engine_flags.h"
#include "parley/models.h"
#include "serving/models/llm/llm_config.h"

namespace parley::cli {

// Small models ramble at 1.
inline constexpr double kDefaultTemperature = 0.3;

// For the commands that ask a language model.
Flag SystemPromptFlag(std::string* target);
Flag TemperatureFlag(double* target);
Flag MaxTokensFlag(std::optional<int>* target);

// The flags of every command that runs a language model. The groups point into this object.
class LanguageFlags {
 public:
  FlagGroup ModelGroup();
  FlagGroup MediaGroup();

  bool any_given() const;

  // Downloads the draft model unless it is cached.
  absl::StatusOr<serving::LlmSettings> Settings(const EngineFlags& engine) const;

 private:
  serving::LlmSettings settings_;  // all but the two below, which Settings resolves
  std::string speculation_;
  std::string draft_model_;
};

}  // namespace parley::cli

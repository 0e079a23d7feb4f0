#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/executor.h"
#include "serving/backend.h"
#include "serving/models/llm/llm_config.h"
#include "serving/models/llm/llm_model.h"

namespace parley::serving {

struct LlmBackendOptions {
  LlmModelOptions model;
  // These win over a model's config.
  LlmSettings settings;
  // Gives the folder of a checkpoint that a model.json names. If unset, it must be in the model's.
  std::function<absl::StatusOr<std::filesystem::path>(std::string_view)> fetch;
};

// The back end "llm", which a config may also call "vllm".
Backend LlmBackend(const LlmBackendOptions& options, Executor& executor);

}  // namespace parley::serving

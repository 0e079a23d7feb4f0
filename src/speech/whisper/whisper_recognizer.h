#pragma once

#include <filesystem>
#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"

namespace parley::speech {

// By the model_type in its config.json.
bool IsWhisperFolder(const std::filesystem::path& folder);

// The executor must outlive the recognizer and its streams.
absl::StatusOr<std::unique_ptr<Recognizer>> LoadWhisper(const std::filesystem::path& folder,
                                                        const RecognizerOptions& options,
                                                        Executor& executor);

}  // namespace parley::speech

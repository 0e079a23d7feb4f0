#pragma once

#include <filesystem>
#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"

namespace parley::speech {

// Whether the model_type in the folder's config.json is Whisper's.
bool IsWhisperFolder(const std::filesystem::path& folder);

// The executor must outlive the recognizer and its streams.
absl::StatusOr<std::unique_ptr<Recognizer>> LoadWhisper(const std::filesystem::path& folder,
                                                        const RecognizerOptions& options,
                                                        Executor& executor);

}  // namespace parley::speech

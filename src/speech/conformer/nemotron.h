// Nemotron, the cache-aware FastConformer, as a family that steps streams a chunk at a time.
#pragma once

#include <filesystem>
#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"

namespace parley::speech {

bool IsNemotronFolder(const std::filesystem::path& folder);

absl::StatusOr<std::unique_ptr<Recognizer>> LoadNemotron(const std::filesystem::path& folder,
                                                         const RecognizerOptions& options,
                                                         Executor& executor);

}  // namespace parley::speech

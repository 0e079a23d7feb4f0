// Parakeet, with a TDT, RNN-T or CTC head, as a family that decodes spans.
#pragma once

#include <filesystem>
#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"

namespace parley::speech {

bool IsParakeetFolder(const std::filesystem::path& folder);

absl::StatusOr<std::unique_ptr<Recognizer>> LoadParakeet(const std::filesystem::path& folder,
                                                         const RecognizerOptions& options,
                                                         Executor& executor);

}  // namespace parley::speech

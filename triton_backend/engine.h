#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/executor.h"
#include "parley/recognizer.h"
#include "serving/models/speech/kaldi_config.h"

// What the plug-in runs on. Its tests link another definition of these, with a fake clock.
namespace parley::triton::engine {

Clock& Time();
Executor& Workers();
absl::Status SetThreads(int count);

// `folder` is the model if the config names no files.
absl::StatusOr<std::unique_ptr<Recognizer>> Load(const serving::KaldiConfig& config,
                                                 const std::filesystem::path& folder,
                                                 const RecognizerOptions& options);

}  // namespace parley::triton::engine

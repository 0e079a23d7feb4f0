// Loading the models that `parley serve` was given.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "serving/models/speech/speech_model.h"
#include "serving/repository.h"

namespace parley::cli {

// `flag` is [NAME=]SOURCE. The default name is the last part of the source.
absl::Status LoadModelFlag(const std::string& flag, const serving::SpeechModelOptions& options,
                           serving::Repository& models);

// Checks every config in the folder before it loads any model.
absl::Status LoadModelRepository(const std::string& folder,
                                 const serving::SpeechModelOptions& options,
                                 serving::Repository& models);

}  // namespace parley::cli

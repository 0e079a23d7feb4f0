#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "hub/hub.h"
#include "parley/engine.h"
#include "parley/recognizer.h"

namespace parley::cli {

// The folder of a SOURCE. A first use downloads the model, with progress on standard error. A model
// that would not load, or not with these options, is refused before its weights are downloaded.
absl::StatusOr<std::filesystem::path> FetchModel(std::string_view source);
absl::StatusOr<std::filesystem::path> FetchSpeechModel(std::string_view source,
                                                       const RecognizerOptions& options = {});
absl::StatusOr<std::filesystem::path> FetchSecondPass(std::string_view source);
absl::StatusOr<std::filesystem::path> FetchLanguageModel(std::string_view source,
                                                         const EngineOptions& options = {});

// Takes a model of any kind that Parley runs.
hub::Support AnyModel();

}  // namespace parley::cli

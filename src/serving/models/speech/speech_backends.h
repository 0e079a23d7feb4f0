#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/executor.h"
#include "serving/backend.h"
#include "serving/models/speech/speech_model.h"
#include "serving/repository.h"

namespace parley::serving {

struct SpeechBackendOptions {
  // Its Kaldi options and its second pass are for Kaldi models, and win over their configs.
  SpeechModelOptions model;
  // The families other than Kaldi, by name, and how each knows its folders.
  std::map<std::string, std::function<bool(const std::filesystem::path&)>> families;
};

// A back end for each family, named after it in lower case. Their folders look like a language
// model's, so they come before that back end.
std::vector<Backend> FamilyBackends(const SpeechBackendOptions& options, Executor& executor);

// The back end "kaldi". It takes any folder for its own, so it comes last among the back ends. Like
// the Triton plug-in of that name, it also runs any family whose config names it.
Backend KaldiBackend(const SpeechBackendOptions& options, Executor& executor);

// Recognizer::WithFallback of two served models. Their statistics count its batches.
absl::StatusOr<ModelHandle> LoadWithFallback(const std::string& name, const std::string& main,
                                             const std::string& fallback, const Repository& models);

}  // namespace parley::serving

#pragma once

#include <filesystem>
#include <functional>

#include "base/executor.h"
#include "serving/backend.h"
#include "serving/models/speech/speech_model.h"

namespace parley::serving {

struct SpeechBackendOptions {
  // Its Kaldi options and its second pass are for Kaldi models, and win over their configs.
  SpeechModelOptions model;
  std::function<bool(const std::filesystem::path&)> is_whisper_folder;
};

// The back end "whisper". Its folders look like a language model's, so it comes before that one.
Backend WhisperBackend(const SpeechBackendOptions& options, Executor& executor);

// The back end "kaldi". It takes any folder for its own, so it comes last among the back ends. Like
// the Triton plug-in of that name, it also runs a Whisper model whose config names it.
Backend KaldiBackend(const SpeechBackendOptions& options, Executor& executor);

}  // namespace parley::serving

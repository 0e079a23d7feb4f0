#pragma once

#include "base/executor.h"
#include "serving/backend.h"
#include "serving/models/speech/speech_model.h"

namespace parley::serving {

// The back end "kaldi". It takes any folder for its own, so it comes last among the back ends.
Backend KaldiBackend(const SpeechModelOptions& options, Executor& executor);

}  // namespace parley::serving

#pragma once

#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"
#include "speech/kaldi/speech_model.h"
#include "speech/stream/stream_options.h"

namespace parley::speech {

// On the process's pool.
absl::StatusOr<std::unique_ptr<Recognizer>> LoadKaldi(absl::StatusOr<ModelSpec> spec,
                                                      const RecognizerOptions& options);

// The executor must outlive the recognizer and its streams.
std::unique_ptr<Recognizer> MakeKaldiRecognizer(std::shared_ptr<const SpeechModel> model,
                                                Executor& executor,
                                                std::function<void(const BatchReport&)> on_batch);

}  // namespace parley::speech

#pragma once

#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"
#include "speech/speech_model.h"

namespace parley::speech {

inline constexpr int kMaxAlternatives = 100;
inline constexpr int kMaxEndpointSilenceMs = 60'000;

// The executor must outlive the recognizer and its streams.
std::unique_ptr<Recognizer> MakeKaldiRecognizer(std::shared_ptr<const SpeechModel> model,
                                                Executor& executor,
                                                std::function<void(const BatchReport&)> on_batch);

}  // namespace parley::speech

#pragma once

#include <memory>

#include "base/executor.h"
#include "parley/recognizer.h"
#include "speech/kaldi/model.h"

namespace parley::speech {

// On the CPU, more streams than this gain nothing, and push a batch out of the cache.
inline constexpr size_t kMaxCpuBatch = 8;

// For both, the executor must outlive the recognizer and its streams.
absl::StatusOr<std::unique_ptr<Recognizer>> LoadKaldi(absl::StatusOr<ModelSpec> spec,
                                                      const RecognizerOptions& options,
                                                      Executor& executor);
std::unique_ptr<Recognizer> MakeKaldiRecognizer(std::shared_ptr<const KaldiModel> model,
                                                Executor& executor,
                                                std::function<void(const BatchReport&)> on_batch);

}  // namespace parley::speech

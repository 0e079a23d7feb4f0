#include "triton_backend/engine.h"

#include "base/worker_pool.h"
#include "parley/workers.h"

namespace parley::triton::engine {

Clock& Time() { return Clock::System(); }

Executor& Workers() { return WorkerPool::Shared(); }

absl::Status SetThreads(int count) { return SetWorkerThreads(count); }

absl::StatusOr<std::unique_ptr<Recognizer>> Load(const serving::KaldiConfig& config,
                                                 const std::filesystem::path& folder,
                                                 const RecognizerOptions& options) {
  return config.files ? Recognizer::LoadKaldiFiles(*config.files, options)
                      : Recognizer::Load(folder, options);
}

}  // namespace parley::triton::engine

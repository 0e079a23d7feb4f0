#include "base/worker_pool.h"
#include "parley/recognizer.h"
#include "speech/kaldi_recognizer.h"
#include "speech/whisper/whisper_recognizer.h"

namespace parley {

absl::StatusOr<std::unique_ptr<Recognizer>> Recognizer::Load(const std::filesystem::path& folder,
                                                             const RecognizerOptions& options) {
  if (speech::IsWhisperFolder(folder)) {
    return speech::LoadWhisper(folder, options, WorkerPool::Shared());
  }
  return speech::LoadKaldi(speech::DescribeFolder(folder, options.kaldi_options), options);
}

absl::StatusOr<std::unique_ptr<Recognizer>> Recognizer::LoadKaldiFiles(
    const KaldiFiles& files, const RecognizerOptions& options) {
  return speech::LoadKaldi(speech::DescribeFiles(files, options.kaldi_options), options);
}

}  // namespace parley

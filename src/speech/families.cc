#include "speech/families.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "parley/recognizer.h"
#include "speech/kaldi/kaldi_recognizer.h"
#include "speech/stream/second_pass.h"
#include "speech/whisper/whisper_recognizer.h"

namespace parley {
namespace {

absl::StatusOr<std::unique_ptr<Recognizer>> LoadPasses(absl::StatusOr<speech::ModelSpec> kaldi,
                                                       const RecognizerOptions& options) {
  if (options.second_pass.empty()) return speech::LoadKaldi(std::move(kaldi), options);
  if (!speech::IsWhisperFolder(options.second_pass)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the second pass, ", options.second_pass.string(),
                     ", is no Whisper model; name one whose config.json has that model_type"));
  }
  // Whisper must get no half word, so even a long utterance waits for a moment's silence.
  if (kaldi.ok()) {
    float& silence = kaldi->endpoints.rules.back().min_trailing_silence;
    silence = std::max(silence, 0.1F);
  }
  PARLEY_ASSIGN_OR_RETURN(auto first, speech::LoadKaldi(std::move(kaldi), options));
  RecognizerOptions whisper = options;
  whisper.kaldi_options.clear();
  PARLEY_ASSIGN_OR_RETURN(auto second,
                          speech::LoadWhisper(options.second_pass, whisper, WorkerPool::Shared()));
  return speech::WithSecondPass(std::move(first), std::move(second));
}

}  // namespace

bool speech::IsSpeechCheckpoint(const std::filesystem::path& folder) {
  return IsWhisperFolder(folder);
}

absl::StatusOr<std::unique_ptr<Recognizer>> Recognizer::Load(const std::filesystem::path& folder,
                                                             const RecognizerOptions& options) {
  if (!speech::IsWhisperFolder(folder)) {
    return LoadPasses(speech::DescribeFolder(folder, options.kaldi_options, options.confined_to),
                      options);
  }
  if (!options.second_pass.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        folder.string(), " is a Whisper model, and only a Kaldi model takes a second pass; name ",
        "one as the model, or leave out the second pass"));
  }
  return speech::LoadWhisper(folder, options, WorkerPool::Shared());
}

absl::StatusOr<std::unique_ptr<Recognizer>> Recognizer::LoadKaldiFiles(
    const KaldiFiles& files, const RecognizerOptions& options) {
  return LoadPasses(speech::DescribeFiles(files, options.kaldi_options, options.confined_to),
                    options);
}

}  // namespace parley

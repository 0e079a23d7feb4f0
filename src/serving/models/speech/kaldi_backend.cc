#include "serving/models/speech/kaldi_backend.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "serving/models/speech/kaldi_config.h"

namespace parley::serving {
namespace {

absl::StatusOr<ModelHandle> Load(KaldiConfig config, const std::filesystem::path& folder,
                                 SpeechModelOptions options, Executor& executor) {
  // The command line wins over config.pbtxt.
  options.recognizer.kaldi_options.merge(config.kaldi_options);
  const auto loader = [&](const RecognizerOptions& recognizer) {
    return config.files ? Recognizer::LoadKaldiFiles(*config.files, recognizer)
                        : Recognizer::Load(folder, recognizer);
  };
  PARLEY_ASSIGN_OR_RETURN(
      auto model, SpeechModel::Load(std::move(config.spec), loader, std::move(options), executor));
  for (const std::string& note : model->recognizer().info().notes) {
    LogInfo(absl::StrCat("model ", model->spec().name, ": ", note));
  }
  return model;
}

}  // namespace

Backend KaldiBackend(const SpeechModelOptions& options, Executor& executor) {
  return {.name = "kaldi",
          .streams = true,
          .recognizes = [](const ModelSource&) { return true; },
          .plan = [options, &executor](ModelSource source, Findings& findings) -> Backend::Load {
            return [config = ReadKaldiConfig(std::move(source.spec), source.folders, findings),
                    folder = source.folders.front(), options,
                    &executor](Findings&) { return Load(config, folder, options, executor); };
          }};
}

}  // namespace parley::serving

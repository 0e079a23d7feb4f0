#include "serving/models/speech/speech_backends.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "serving/models/speech/kaldi_config.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<ModelHandle> Load(KaldiConfig config, const fs::path& folder,
                                 SpeechModelOptions options, Executor& executor) {
  config.Complete(options.recognizer);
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

// Empty if the model has none.
fs::path FindWhisper(const ModelSource& source, const SpeechBackendOptions& options) {
  const auto found = std::ranges::find_if(source.folders, options.is_whisper_folder);
  return found == source.folders.end() ? fs::path() : *found;
}

Backend::Load Plan(ModelSource source, const SpeechBackendOptions& backend, Executor& executor,
                   Findings& findings) {
  SpeechModelOptions options = backend.model;
  if (source.uploaded) options.recognizer.confined_to = source.folders.back();
  fs::path folder = FindWhisper(source, backend);
  KaldiConfig config =
      ReadKaldiConfig(std::move(source.spec), source.folders, options.recognizer.device, findings);
  if (!folder.empty() && !config.files) {
    options.recognizer.kaldi_options.clear();
    options.recognizer.second_pass.clear();
  } else {
    folder = source.folders.front();
    if (config.spec.backend == kWhisperBackend) {
      findings.Fault("backend", "\"whisper\"",
                     absl::StrCat("left out, unless ", folder.string(),
                                  " has Whisper's config.json and no Kaldi files are named"));
    }
  }
  return [config, folder, options, &executor](Findings&) {
    return Load(config, folder, options, executor);
  };
}

}  // namespace

Backend WhisperBackend(const SpeechBackendOptions& options, Executor& executor) {
  Backend backend = KaldiBackend(options, executor);
  backend.name = kWhisperBackend;
  // A model file is an ONNX export of some part.
  backend.recognizes = [options](const ModelSource& source) {
    return source.spec.model_file.empty() && !FindWhisper(source, options).empty();
  };
  return backend;
}

Backend KaldiBackend(const SpeechBackendOptions& options, Executor& executor) {
  return {.name = "kaldi",
          .streams = true,
          .uses_gpus = true,
          .honours = {"instance_group.gpus"},
          .recognizes = [](const ModelSource&) { return true; },
          .plan =
              [options, &executor](ModelSource source, Findings& findings) {
                return Plan(std::move(source), options, executor, findings);
              }};
}

}  // namespace parley::serving

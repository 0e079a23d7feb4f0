#include "serving/models/speech/speech_backends.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/language.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/models/speech/kaldi_config.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKaldi = "kaldi";

// The source's folder that one of the families recognizes, or an empty path.
fs::path FindCheckpoint(const ModelSource& source, const SpeechBackendOptions& options) {
  for (const auto& [name, recognizes] : options.families) {
    const auto found = std::ranges::find_if(source.folders, recognizes);
    if (found != source.folders.end()) return *found;
  }
  return {};
}

Backend::Load Plan(ModelSource source, const SpeechBackendOptions& backend, Executor& executor,
                   ConfigIssues& issues) {
  SpeechModelOptions options = backend.model;
  if (source.uploaded) options.recognizer.confined_to = source.folders.back();
  fs::path folder = FindCheckpoint(source, backend);
  KaldiConfig config =
      ReadKaldiConfig(std::move(source.spec), source.folders, options.recognizer.device, issues);
  if (!folder.empty() && !config.files) {
    options.recognizer.kaldi_options.clear();
    options.recognizer.second_pass.clear();
  } else {
    folder = source.folders.front();
    if (config.spec.backend != kKaldi) {
      issues.AddError("backend", Quote(config.spec.backend),
                      absl::StrCat("left out, unless ", folder.string(), " has ",
                                   backend.families.begin()->first,
                                   "'s config.json and no Kaldi files are named"));
    }
  }
  config.Complete(options.recognizer);
  const auto loader = [files = config.files, folder](const RecognizerOptions& recognizer) {
    return files ? Recognizer::LoadKaldiFiles(*files, recognizer)
                 : Recognizer::Load(folder, recognizer);
  };
  return [spec = std::move(config.spec), loader, options, &executor](ConfigIssues&) {
    return SpeechModel::Load(spec, loader, options, executor);
  };
}

}  // namespace

std::vector<Backend> FamilyBackends(const SpeechBackendOptions& options, Executor& executor) {
  std::vector<Backend> backends;
  for (const auto& family : options.families) {
    const SpeechBackendOptions own{options.model, {family}};
    Backend& backend = backends.emplace_back(KaldiBackend(own, executor));
    backend.name = absl::AsciiStrToLower(family.first);
    // A model file is an ONNX export of some part.
    backend.recognizes = [own](const ModelSource& source) {
      return source.spec.model_file.empty() && !FindCheckpoint(source, own).empty();
    };
  }
  return backends;
}

Backend KaldiBackend(const SpeechBackendOptions& options, Executor& executor) {
  return {.name = kKaldi,
          .streams = true,
          .uses_gpus = true,
          .supported_settings = {"instance_group.gpus"},
          .recognizes = [](const ModelSource&) { return true; },
          .plan =
              [options, &executor](ModelSource source, ConfigIssues& issues) {
                return Plan(std::move(source), options, executor, issues);
              }};
}

absl::StatusOr<ModelHandle> LoadWithFallback(const std::string& name, const std::string& main,
                                             const std::string& fallback,
                                             const Repository& models) {
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle first, models.Find(main, ""));
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle second, models.Find(fallback, ""));
  const auto* own = dynamic_cast<const SpeechModel*>(first.get());
  const auto* other = dynamic_cast<const SpeechModel*>(second.get());
  if (own == nullptr || other == nullptr)
    return Invalid(main, " and ", fallback, " must be speech models");
  const auto loader = [&](const RecognizerOptions&) {
    return Recognizer::WithFallback(own->recognizer(), other->recognizer());
  };
  ModelSpec spec = own->spec();
  spec.name = name;
  SpeechModelOptions options = own->options();
  options.has_parts = true;
  if (options.cost) {
    options.cost = [own = options.cost, other = other->options().cost,
                    known = own->recognizer().info().languages](const StreamOptions& stream) {
      const bool foreign =
          !LanguageCode(stream.language).empty() && !HasLanguage(known, stream.language);
      return (foreign || stream.translate || !stream.prompt.empty() ? other : own)(stream);
    };
  }
  return SpeechModel::Load(std::move(spec), loader, std::move(options), own->executor());
}

}  // namespace parley::serving

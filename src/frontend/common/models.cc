#include "frontend/common/models.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "serving/quote.h"

namespace parley::frontend {

ModelKind KindOf(const serving::ModelSpec& spec) {
  if (spec.backend == "kaldi" || spec.backend == "whisper") return ModelKind::kSpeech;
  if (spec.backend == "llm") return ModelKind::kLanguage;
  return spec.backend == "voice" ? ModelKind::kVoice : ModelKind::kOther;
}

std::string_view KindName(ModelKind kind) {
  if (kind == ModelKind::kSpeech) return "speech";
  if (kind == ModelKind::kLanguage) return "language";
  return kind == ModelKind::kVoice ? "voice" : "other";
}

absl::StatusOr<serving::ModelHandle> FindModel(const Site& site, ModelKind kind,
                                               std::string_view name) {
  const serving::Repository& models = site.service.models;
  auto named = models.Find(name, "");
  if (named.ok() && KindOf((*named)->spec()) == kind) return named;
  std::string others;
  std::string latest;
  for (const serving::ModelHandle& model : models.All()) {
    if (KindOf(model->spec()) != kind || model->spec().name == latest) continue;
    latest = model->spec().name;
    if (name.empty()) return models.Find(latest, "");
    absl::StrAppend(&others, others.empty() ? "use " : " or ", serving::Quote(latest));
  }
  if (others.empty()) others = "start the server with one (--model)";
  if (named.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("model ", serving::Quote(name), " is not a ",
                                                   KindName(kind), " model; ", others));
  }
  return absl::NotFoundError(absl::StrCat("no ", KindName(kind), " model ",
                                          name.empty() ? "" : serving::Quote(name) + " ",
                                          "is served; ", others));
}

absl::StatusOr<serving::ModelHandle> FindSpeechModel(const Site& site, std::string_view name,
                                                     SpeechUse use) {
  if (name.empty()) name = site.default_speech_model;
  if (name.empty()) {
    for (const serving::ModelHandle& model : site.service.models.All()) {
      if (model->spec().backend == (use == SpeechUse::kLive ? "kaldi" : "whisper")) {
        return FindModel(site, ModelKind::kSpeech, model->spec().name);
      }
    }
  }
  return FindModel(site, ModelKind::kSpeech, name);
}

}  // namespace parley::frontend

#include "frontend/common/models.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "serving/quote.h"

namespace parley::frontend {

using serving::RequestKind;

std::string_view KindName(RequestKind kind) {
  if (kind == RequestKind::kRecognition) return "speech";
  if (kind == RequestKind::kGeneration) return "language";
  return kind == RequestKind::kConversation ? "voice" : "other";
}

absl::StatusOr<serving::ModelHandle> FindModel(const Site& site, RequestKind kind,
                                               std::string_view name) {
  const serving::Repository& models = site.service.models;
  auto named = models.Find(name, "");
  if (named.ok() && (*named)->capabilities().takes == kind) return named;
  std::string others;
  std::string latest;
  for (const serving::ModelHandle& model : models.All()) {
    if (model->capabilities().takes != kind || model->spec().name == latest) continue;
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
      const RecognizerInfo* recognizer = model->capabilities().recognizer;
      if (recognizer != nullptr && recognizer->streaming == (use == SpeechUse::kLive)) {
        return FindModel(site, RequestKind::kRecognition, model->spec().name);
      }
    }
  }
  return FindModel(site, RequestKind::kRecognition, name);
}

}  // namespace parley::frontend

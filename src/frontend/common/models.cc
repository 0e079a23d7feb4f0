#include "frontend/common/models.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "serving/quote.h"

namespace parley::frontend {

using serving::RequestKind;

std::string_view KindName(RequestKind kind) {
  if (kind == RequestKind::kRecognition) return "speech";
  if (kind == RequestKind::kGeneration) return "language";
  return kind == RequestKind::kConversation ? "voice" : "other";
}

std::vector<serving::ModelHandle> LatestModels(const Site& site) {
  std::vector<serving::ModelHandle> latest;
  for (serving::ModelHandle& model : site.service.models.All()) {
    if (!latest.empty() && latest.back()->spec().name == model->spec().name) latest.pop_back();
    latest.push_back(std::move(model));
  }
  std::ranges::stable_partition(latest,
                                [](const auto& model) { return model->capabilities().has_parts; });
  return latest;
}

absl::StatusOr<serving::ModelHandle> FindModel(const Site& site, RequestKind kind,
                                               std::string_view name) {
  auto named = site.service.models.Find(name, "");
  if (named.ok() && (*named)->capabilities().takes == kind) return named;
  std::string others;
  for (const serving::ModelHandle& model : LatestModels(site)) {
    if (model->capabilities().takes != kind) continue;
    if (name.empty()) return model;
    absl::StrAppend(&others, others.empty() ? "use " : " or ", serving::Quote(model->spec().name));
  }
  if (others.empty()) others = "start the server with one (--model)";
  if (named.ok()) {
    return Invalid("model ", serving::Quote(name), " is not a ", KindName(kind), " model; ",
                   others);
  }
  return absl::NotFoundError(absl::StrCat("no ", KindName(kind), " model ",
                                          name.empty() ? "" : serving::Quote(name) + " ",
                                          "is served; ", others));
}

absl::StatusOr<serving::ModelHandle> FindSpeechModel(const Site& site, std::string_view name,
                                                     SpeechUse use) {
  if (name.empty()) name = site.default_speech_model;
  if (name.empty()) {
    for (const serving::ModelHandle& model : LatestModels(site)) {
      const RecognizerInfo* recognizer = model->capabilities().recognizer;
      if (recognizer != nullptr && recognizer->streaming == (use == SpeechUse::kLive)) return model;
    }
  }
  return FindModel(site, RequestKind::kRecognition, name);
}

}  // namespace parley::frontend

#include "frontend/common/models.h"

#include <algorithm>
#include <compare>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/language.h"
#include "base/quote.h"

namespace parley::frontend {

using serving::RequestKind;

namespace {

// How well a speech model suits a client. An earlier member outweighs all later ones.
struct Fit {
  int languages = 0;  // of the wanted ones, that it is known to have
  bool use = false;   // it streams for live audio, or decodes whole spans for a recording
  bool has_parts = false;
  bool region = false;
  bool first_pass = false;  // the language is not only that of its second pass

  auto operator<=>(const Fit&) const = default;
};

std::vector<std::string_view> WantedLanguages(const SpeechChoice& choice) {
  if (!LanguageCode(choice.language).empty()) return {choice.language};
  std::vector<std::string_view> tags(choice.candidates.begin(), choice.candidates.end());
  std::erase_if(tags, [](std::string_view tag) { return LanguageCode(tag).empty(); });
  return tags;
}

// Nothing if the model is known to lack all of the wanted languages.
std::optional<Fit> FitOf(const serving::Model& model, const SpeechChoice& choice,
                         const std::vector<std::string_view>& wanted) {
  const RecognizerInfo& info = *model.capabilities().recognizer;
  const std::span<const std::string> known =
      info.languages.empty() ? choice.assumed : std::span(info.languages);
  Fit fit{.use = info.streaming == (choice.use == SpeechUse::kLive),
          .has_parts = model.capabilities().has_parts};
  for (const std::string_view tag : wanted) {
    const std::string code = LanguageCode(tag);
    if (std::ranges::count(known, code, LanguageCode) == 0) continue;
    ++fit.languages;
    const std::string folded = FoldedTag(tag);
    fit.region |= folded != code && std::ranges::count(known, folded, FoldedTag) > 0;
    fit.first_pass |= info.streaming && LanguageCode(known.front()) == code;
  }
  if (fit.languages == 0 && !wanted.empty() && !info.languages.empty()) return std::nullopt;
  return fit;
}

}  // namespace

std::string_view KindName(RequestKind kind) {
  if (kind == RequestKind::kRecognition) return "speech";
  if (kind == RequestKind::kGeneration) return "language";
  if (kind == RequestKind::kSynthesis) return "synthesis";
  if (kind == RequestKind::kEmbedding) return "embedding";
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
    absl::StrAppend(&others, others.empty() ? "use " : " or ", Quote(model->spec().name));
  }
  if (others.empty()) others = "start the server with one (--model)";
  if (named.ok()) {
    return Invalid("model ", Quote(name), " is not a ", KindName(kind), " model; ", others);
  }
  return absl::NotFoundError(absl::StrCat("no ", KindName(kind), " model ",
                                          name.empty() ? "" : Quote(name) + " ", "is served; ",
                                          others));
}

absl::StatusOr<serving::ModelHandle> FindSpeechModel(const Site& site, const SpeechChoice& choice) {
  const std::string_view name = choice.name.empty() ? site.default_speech_model : choice.name;
  auto named = FindModel(site, RequestKind::kRecognition, name);
  if (!named.ok() || !choice.name.empty()) return named;
  const std::vector<std::string_view> wanted = WantedLanguages(choice);
  if (!name.empty() && FitOf(**named, choice, wanted)) return named;

  serving::ModelHandle best;
  std::optional<Fit> best_fit;
  std::set<std::string> served;
  for (const serving::ModelHandle& model : LatestModels(site)) {
    const RecognizerInfo* recognizer = model->capabilities().recognizer;
    if (recognizer == nullptr) continue;
    if (const std::optional<Fit> fit = FitOf(*model, choice, wanted); fit > best_fit) {
      best = model;
      best_fit = fit;
    }
    if (best == nullptr) served.insert(recognizer->languages.begin(), recognizer->languages.end());
  }
  if (best != nullptr) return best;
  // The list comes last, since a WebSocket's close frame has room for only a message's start.
  return Blame(LanguageCode(choice.language).empty() ? "languages" : "language",
               Invalid("no served model has the language ", Quote(absl::StrJoin(wanted, ", ")),
                       "; serve one that has it (--model), or use ", absl::StrJoin(served, ", ")));
}

}  // namespace parley::frontend

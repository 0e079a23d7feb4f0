// Which served model a client means.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/common/site.h"
#include "serving/model.h"

namespace parley::frontend {

// What a model that takes such requests is called: "speech", "language", "voice" or "other".
std::string_view KindName(serving::RequestKind kind);

// The highest version of each served model, sorted by name, but those with parts first.
std::vector<serving::ModelHandle> LatestModels(const Site& site);

// An empty name means the first of its kind. The errors, NOT_FOUND and INVALID_ARGUMENT, list the
// models that would do.
absl::StatusOr<serving::ModelHandle> FindModel(const Site& site, serving::RequestKind kind,
                                               std::string_view name);

enum class SpeechUse { kLive, kRecordings };

// What a client says about the model that it wants.
struct SpeechChoice {
  std::string_view name;
  SpeechUse use = SpeechUse::kLive;
  std::string_view language;
  std::span<const std::string> candidates;  // count only without a language
  // The languages of the models that do not tell theirs, by the operator's word.
  std::span<const std::string> assumed;
};

// The model that the client names; else the operator's default, unless it lacks the language; else
// the one that suits the language and the use best. If all lack the language, that field is blamed.
absl::StatusOr<serving::ModelHandle> FindSpeechModel(const Site& site, const SpeechChoice& choice);

}  // namespace parley::frontend

// Which served model a client means.
#pragma once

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

// If neither the client nor the operator names a model, live audio gets one that streams, and a
// recording one that decodes whole spans.
enum class SpeechUse { kLive, kRecordings };

absl::StatusOr<serving::ModelHandle> FindSpeechModel(const Site& site, std::string_view name,
                                                     SpeechUse use);

}  // namespace parley::frontend

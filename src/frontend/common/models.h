// Which served model a client means.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "frontend/common/site.h"
#include "serving/model.h"

namespace parley::frontend {

enum class ModelKind { kSpeech, kLanguage, kVoice, kOther };

ModelKind KindOf(const serving::ModelSpec& spec);
// "speech", "language", "voice" or "other".
std::string_view KindName(ModelKind kind);

// An empty name means the first of its kind. The errors, NOT_FOUND and INVALID_ARGUMENT, list the
// models that would do.
absl::StatusOr<serving::ModelHandle> FindModel(const Site& site, ModelKind kind,
                                               std::string_view name);

// Which back end a client is best served by, if neither it nor the operator names a model.
enum class SpeechUse { kLive, kRecordings };

absl::StatusOr<serving::ModelHandle> FindSpeechModel(const Site& site, std::string_view name,
                                                     SpeechUse use);

}  // namespace parley::frontend

#include "serving/models/voice/voice_model.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/models/voice/voice_sequence.h"
#include "serving/triton/signatures.h"

namespace parley::serving {
namespace {

absl::Status Unfit(const std::string& part, std::string_view fault) {
  return absl::FailedPreconditionError(absl::StrCat(
      "model ", Quote(part), " ", fault,
      "; a voice model needs a speech model, a chat model, and perhaps a synthesis model"));
}

absl::StatusOr<VoiceModel::Parts> Find(const VoiceModel::Names& names, const Repository& models) {
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle speech, models.Find(names.speech, ""));
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle language, models.Find(names.llm, ""));
  const auto llm = std::dynamic_pointer_cast<LlmModel>(language);
  if (speech->capabilities().takes != RequestKind::kRecognition) {
    return Unfit(names.speech, "is not a speech model");
  }
  if (llm == nullptr) return Unfit(names.llm, "is not a language model");
  if (!llm->engine().info().has_chat_template) return Unfit(names.llm, "has no chat template");
  if (names.synthesis.empty()) return VoiceModel::Parts{speech, llm};
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle synthesis, models.Find(names.synthesis, ""));
  if (synthesis->capabilities().takes != RequestKind::kSynthesis) {
    return Unfit(names.synthesis, "is not a synthesis model");
  }
  return VoiceModel::Parts{speech, llm, synthesis};
}

}  // namespace

absl::StatusOr<ModelHandle> VoiceModel::Load(const Names& names, const Repository& models,
                                             Clock& clock) {
  PARLEY_ASSIGN_OR_RETURN(const Parts parts, Find(names, models));
  ModelSpec spec = VoiceSpec(names.voice, parts.synthesis != nullptr);
  spec.idle_limit = parts.speech->spec().idle_limit;
  return std::make_shared<VoiceModel>(std::move(spec), names, models, clock);
}

std::shared_ptr<Sequence> VoiceModel::NewSequence() {
  return std::make_shared<VoiceSequence>(shared_from_this());
}

absl::StatusOr<VoiceModel::Parts> VoiceModel::FindParts() const { return Find(names_, models_); }

}  // namespace parley::serving

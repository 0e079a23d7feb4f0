#include "models/support.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "embedding/encoder_settings.h"
#include "hub/cache_files.h"
#include "hub/repository.h"
#include "hub/safetensors/checkpoint.h"
#include "llm/runtime/architecture.h"
#include "speech/families.h"
#include "synthesis/voice_config.h"
#include "transformer/model_config.h"

namespace parley::models {
namespace {

namespace fs = std::filesystem;

bool IsSpeechCheckpoint(const fs::path& folder) {
  return std::ranges::any_of(speech::CheckpointFamilies(),
                             [&](const auto& family) { return family.recognizes(folder); });
}

std::string SpeechFamilies() {
  return absl::StrJoin(speech::CheckpointFamilies(), " or ",
                       [](std::string* text, const auto& family) { text->append(family.name); });
}

// The loaders read the weights last. So a load that lacks only those has accepted everything else.
absl::Status ButForWeights(const absl::Status& load) {
  return hub::LacksWeights(load) ? absl::OkStatus() : load;
}

absl::Status CheckSpeech(const fs::path& folder, const RecognizerOptions& options) {
  if (IsSpeechCheckpoint(folder)) return ButForWeights(Recognizer::Load(folder, options).status());
  PARLEY_ASSIGN_OR_RETURN(const auto config,
                          transformer::ModelConfig::Read(folder / "config.json"));
  config.Refuse("model_type", "a speech model's must be that of " + SpeechFamilies());
  return config.status();
}

absl::Status CheckAny(const fs::path& folder) {
  if (folder.extension() == ".onnx") return synthesis::VoiceConfig::Read(folder).status();
  if (IsSpeechCheckpoint(folder)) return CheckSpeech(folder, {});
  if (hub::IsFolder(folder / "onnx")) return embedding::CheckEncoderConfig(folder);
  absl::Status status = ButForWeights(Engine::Load(folder, {}).status());
  if (!absl::StrContains(status.message(), "model_type")) return status;
  return Invalid(status.message(), ", or that of ", SpeechFamilies(), "; a sentence encoder needs ",
                 hub::kEncoderGraph);
}

bool IsKnown(const fs::path& folder) {
  if (hub::IsEncoder([&](std::string_view file) { return hub::IsFile(folder / file); })) {
    return embedding::CheckEncoderConfig(folder).ok();
  }
  return IsSpeechCheckpoint(folder) || llm::ReadArchitecture(folder / "config.json").ok();
}

}  // namespace

hub::Support SpeechModel(const RecognizerOptions& options) {
  return {[&](const fs::path& folder) { return CheckSpeech(folder, options); }, IsKnown};
}

hub::Support LanguageModel(const EngineOptions& options) {
  return {
      [&](const fs::path& folder) { return ButForWeights(Engine::Load(folder, options).status()); },
      IsKnown};
}

hub::Support SecondPass() {
  const auto check = [](const fs::path& folder) {
    PARLEY_RETURN_IF_ERROR(speech::CheckSecondPass(folder));
    return CheckSpeech(folder, {});
  };
  return {check, IsKnown};
}

hub::Support AnyModel() { return {CheckAny, IsKnown}; }

}  // namespace parley::models

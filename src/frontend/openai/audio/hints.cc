#include "frontend/openai/audio/hints.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "frontend/openai/errors.h"

namespace parley::frontend::openai {
namespace {

// Goes by a pattern, since OpenAI keeps adding dated and new names.
bool IsOpenAiName(std::string_view name) {
  return name == "whisper-1" ||
         (name.starts_with("gpt-") &&
          (absl::StrContains(name, "transcribe") || absl::StrContains(name, "realtime")));
}

// Only a prompt's end counts, so one that is too long for the engine loses nothing.
std::string EndOf(std::string_view prompt) {
  if (prompt.size() <= StreamOptions::kMaxPromptBytes) return std::string(prompt);
  prompt.remove_prefix(prompt.size() - StreamOptions::kMaxPromptBytes);
  const auto continues_character = [](char byte) { return (byte & 0xC0) == 0x80; };
  return {std::ranges::find_if_not(prompt, continues_character), prompt.end()};
}

}  // namespace

absl::StatusOr<serving::ModelHandle> FindAudioModel(const Site& site, std::string_view name,
                                                    SpeechUse use, const Hints& hints) {
  if (IsOpenAiName(name) && !site.service.models.Find(name, "").ok()) name = {};
  auto model = FindSpeechModel(site, {name, use, hints.language, hints.languages});
  return model.ok() || !BlamedField(model.status()).empty() ? model : ModelError(model.status());
}

StreamOptions Hints::ToOptions() const {
  StreamOptions options{
      .keywords = keywords, .language = language, .languages = languages, .prompt = EndOf(prompt)};
  if (silence_ms) options.endpoint_silence_ms = std::max(*silence_ms, 1);
  return options;
}

}  // namespace parley::frontend::openai

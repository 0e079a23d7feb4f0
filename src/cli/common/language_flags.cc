#include "cli/common/language_flags.h"

#include "base/status_macros.h"
#include "cli/common/fetch.h"

namespace parley::cli {

Flag SystemPromptFlag(std::string* target) {
  return {"--system TEXT", target, "The system prompt", "the chat template's"};
}

Flag TemperatureFlag(double* target) {
  return {"--temperature T", target, Range{0, Sampling::kMaxTemperature},
          "The sampling temperature; 0 always takes the likeliest token"};
}

Flag MaxTokensFlag(std::optional<int>* target) {
  return {"--max-tokens N", target, Range{1}, "The most tokens in an answer",
          "as many as the context holds"};
}

FlagGroup LanguageFlags::ModelGroup() {
  return {
      "Language models",
      {{"--kv-cache-mb MIB", &settings_.kv_cache_mb, Range{1},
        "The most MiB for each model's KV cache, which its sessions share",
        "1024 or a whole context, whichever is more, as far as memory allows"},
       {"--max-context N", &settings_.max_context, Range{1}, "The most tokens in a session",
        "the model's"},
       {"--speculation", &speculation_, Choices{"auto", "off", "lookup", "draft"},
        "Where speculative decoding gets its draft tokens: lookup finds them in the context, draft "
        "asks --draft-model, and auto asks it only where lookup finds little",
        "auto"},
       {"--draft-model SOURCE", &draft_model_,
        "A smaller language model with the same vocabulary, for speculative decoding"}}};
}

FlagGroup LanguageFlags::MediaGroup() {
  const EngineOptions defaults;
  return {"Images and audio in prompts",
          {{"--image-tiles N", &settings_.image_tiles, Range{1, EngineOptions::kMaxImageTiles},
            "Tiles on an image's longer side; 1 is fastest, and more show finer detail",
            "by the image's size"},
           {"--max-image-pixels N", &settings_.max_image_pixels, Range{1},
            "The most pixels in one image", defaults.max_image_pixels},
           {"--max-audio-seconds SECS", &settings_.max_audio_seconds, Range{1},
            "The longest audio clip, in seconds", defaults.max_audio_seconds},
           {"--media-cache-mb MIB", &settings_.media_cache_mb, Range{0},
            "The most MiB of image and audio embeddings that each model keeps between calls",
            defaults.media_cache_bytes >> 20}}};
}

bool LanguageFlags::any_given() const {
  return settings_.kv_cache_mb || settings_.max_context || !speculation_.empty() ||
         !draft_model_.empty() || settings_.image_tiles || settings_.max_image_pixels ||
         settings_.max_audio_seconds || settings_.media_cache_mb;
}

absl::StatusOr<serving::LlmSettings> LanguageFlags::Settings(const EngineFlags& engine) const {
  serving::LlmSettings settings = settings_;
  settings.speculation = serving::SpeculationNamed(speculation_);
  settings.device = engine.device();
  if (engine.precision() != Precision::kAuto) settings.precision = engine.precision();
  if (!draft_model_.empty()) {
    PARLEY_ASSIGN_OR_RETURN(settings.draft_model, FetchModel(draft_model_, ModelKind::kLanguage));
  }
  return settings;
}

}  // namespace parley::cli

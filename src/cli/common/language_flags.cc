#include "cli/common/language_flags.h"

#include "base/status_macros.h"
#include "cli/common/fetch.h"

namespace parley::cli {

void LanguageFlags::AddTo(std::vector<Flag>& flags) {
  flags.push_back(NumberFlag("--kv-cache-mb",
                             "The most MiB of a language model's KV cache (default: 1024)",
                             &kv_cache_mb_, 1));
  flags.push_back(NumberFlag("--max-context", "The most tokens in a session (default: the model's)",
                             &max_context_, 1));
  flags.push_back({.name = "--speculation",
                   .help = "Where guesses of the next tokens come from (default: auto)",
                   .value = &speculation_,
                   .choices = {"auto", "off", "lookup", "draft"}});
  flags.push_back({.name = "--draft-model",
                   .help = "A smaller language model with the same vocabulary, for the guesses",
                   .value = &draft_model_,
                   .value_name = "SOURCE"});
  flags.push_back(NumberFlag("--image-tiles",
                             "Tiles on an image's longer side; 1 is fastest (default: the model's)",
                             &image_tiles_, 1, 6));
  flags.push_back(NumberFlag("--max-image-pixels",
                             "The most pixels in a session's image (default: 33554432)",
                             &max_image_pixels_, 1));
  flags.push_back(NumberFlag("--max-audio-seconds", "The longest clip in a session (default: 300)",
                             &max_audio_seconds_, 1));
  flags.push_back(NumberFlag("--media-cache-mb",
                             "The most MiB of a model's encoded images and clips (default: 256)",
                             &media_cache_mb_, 0));
}

bool LanguageFlags::any_given() const {
  return kv_cache_mb_ || max_context_ || !speculation_.empty() || !draft_model_.empty() ||
         image_tiles_ || max_image_pixels_ || max_audio_seconds_ || media_cache_mb_;
}

absl::StatusOr<serving::LlmSettings> LanguageFlags::Settings(const EngineFlags& engine) const {
  serving::LlmSettings settings{.kv_cache_mb = kv_cache_mb_,
                                .max_context = max_context_,
                                .speculation = serving::SpeculationNamed(speculation_),
                                .max_image_pixels = max_image_pixels_,
                                .max_audio_seconds = max_audio_seconds_,
                                .media_cache_mb = media_cache_mb_,
                                .image_tiles = image_tiles_,
                                .device = engine.device()};
  if (engine.precision() != Precision::kAuto) settings.precision = engine.precision();
  if (!draft_model_.empty()) {
    PARLEY_ASSIGN_OR_RETURN(settings.draft_model, FetchModel(draft_model_));
  }
  return settings;
}

}  // namespace parley::cli

// What a client says about its audio, for a recording and for a live session alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/common/audio_sequence.h"
#include "frontend/common/models.h"
#include "parley/recognizer.h"

namespace parley::frontend::openai {

struct Hints {
  static constexpr int kMaxSilenceMs = StreamOptions::kMaxEndpointSilenceMs;

  bool operator==(const Hints&) const = default;

  // A speech model ignores the options that it cannot use.
  StreamOptions ToOptions() const;

  std::string language;
  std::vector<std::string> languages;
  std::string prompt;
  std::vector<std::string> keywords;
  std::optional<int> silence_ms;  // that ends an utterance
};

// OpenAI's own names leave the choice to the server, unless a served model has one.
absl::StatusOr<serving::ModelHandle> FindAudioModel(const Site& site, std::string_view name,
                                                    SpeechUse use, const Hints& hints);

}  // namespace parley::frontend::openai

// Whisper's special tokens, as a checkpoint's generation_config.json names them.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "text/tokenizer.h"
#include "transformer/model_config.h"

namespace parley::speech::whisper {

using text::TokenId;

// A tick is one position of the encoder, and the step between timestamps.
inline constexpr double kTickSeconds = 0.02;

struct Language {
  std::string code;
  TokenId token = 0;
};

// Text lies below `end`, and timestamps from `first_time` on. The others lie between.
struct Tokens {
  static absl::StatusOr<Tokens> Read(const std::filesystem::path& folder,
                                     const transformer::ModelConfig& config,
                                     const transformer::ModelConfig& generation, int size);

  bool IsText(TokenId token) const { return token < end; }
  bool IsTime(TokenId token) const { return token >= first_time; }

  // The tokens before the text. `language` is an index into `languages`.
  std::vector<TokenId> StartSequence(int language, bool translate) const;

  std::shared_ptr<const text::Tokenizer> tokenizer;
  bool multilingual = false;
  std::vector<Language> languages;  // only English, unless it is multilingual
  // What a fine-tune was saved with. The language is an index into `languages`.
  std::optional<int> saved_language;
  bool saved_translate = false;
  TokenId end = 0;
  TokenId start = 0;
  TokenId translate_task = 0;
  TokenId transcribe_task = 0;
  TokenId start_of_previous = 0;
  TokenId no_speech = 0;
  TokenId no_times = 0;
  TokenId first_time = 0;
  int latest_first_tick = 0;
  std::vector<TokenId> suppressed;
};

}  // namespace parley::speech::whisper

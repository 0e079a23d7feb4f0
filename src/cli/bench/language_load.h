// One run of sessions against a server's language model. Each asks, reads the streamed answer to
// its end, and then starts afresh with another prompt.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cli/bench/token_meter.h"
#include "cli/common/server_flags.h"

namespace parley::cli {

struct LanguageLoadOptions {
  int sessions = 1;
  // A prompt is random words: first those that all share, and then its own.
  int shared_words = 0;
  int prompt_words = 64;
  int max_tokens = 64;  // each answer has exactly this many
  Clock::Duration warmup;
  Clock::Duration duration;
};

struct LanguageLoadResult {
  TokenMeter meter;
  // Failed sessions, which send no more prompts.
  int errors = 0;
  std::string first_error;
};

// Returns after the warm-up and the duration, or once every session has failed.
absl::StatusOr<LanguageLoadResult> RunLanguageLoad(std::span<const LanguageServer> connections,
                                                   const LanguageLoadOptions& options);

}  // namespace parley::cli

#pragma once

#include <cstdint>
#include <optional>

#include "base/clock.h"
#include "cli/bench/latencies.h"

namespace parley::cli {

// Counts the tokens that arrive within a window of time, and how long each was waited for.
struct TokenMeter {
  // One answer on its way.
  struct Progress {
    Clock::Time latest;  // when it was asked for, or its last tokens came
    bool begun = false;
  };

  // Tokens that come together share the wait for them, except those that begin the answer.
  void Add(Progress& answer, int64_t count, bool final, Clock::Time now) {
    const bool counts = now >= from && now < until;
    if (counts && final) ++answers;
    if (count == 0) return;
    if (counts) {
      tokens += count;
      if (!answer.begun) first_token.Add(now - answer.latest);
      for (int64_t i = 0; answer.begun && i < count; ++i) {
        between_tokens.Add((now - answer.latest) / count);
      }
    }
    answer = {.latest = now, .begun = true};
  }

  Clock::Time from;
  Clock::Time until;
  int64_t tokens = 0;
  int64_t answers = 0;
  Latencies first_token;
  Latencies between_tokens;
};

}  // namespace parley::cli

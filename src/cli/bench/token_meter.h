#pragma once

#include <cstdint>

#include "base/clock.h"
#include "cli/bench/latency_histogram.h"

namespace parley::cli {

// Counts the tokens that arrive in a time window, with first-token and inter-token latencies.
struct TokenMeter {
  // The state of one streaming answer.
  struct Progress {
    Clock::Time latest;  // when it was asked for, or its last tokens came
    bool begun = false;
  };

  // Tokens that arrive together divide their latency evenly, except for an answer's first.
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
  LatencyHistogram first_token;
  LatencyHistogram between_tokens;
};

}  // namespace parley::cli

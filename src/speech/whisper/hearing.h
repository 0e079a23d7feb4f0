// What one run of the model over a piece of audio takes and gives.
#pragma once

#include <optional>
#include <vector>

#include "speech/whisper/tokens.h"

namespace parley::speech::whisper {

struct Instructions {
  std::optional<int> language;  // an index into Tokens::languages; detected if absent
  std::vector<int> candidates;  // the languages that can be detected; all if empty
  bool translate = false;
  std::vector<TokenId> prompt;
  int beam_size = 1;
};

// Times are seconds from the start of the piece.
struct HeardToken {
  TokenId id = 0;
  float probability = 0;
  double start = 0;
  double end = 0;
};

struct HeardSegment {
  // By Whisper's timestamps, which are rough. A segment that was broken off has no end.
  double start = 0;
  std::optional<double> end;
  std::vector<HeardToken> tokens;  // at least one
};

struct Hearing {
  int language = 0;
  float language_probability = 1;
  float no_speech_probability = 0;
  float mean_log_probability = 0;
  std::vector<HeardSegment> segments;
};

}  // namespace parley::speech::whisper

// Shifts the times in a speech model's RESULT and CTM, after a stream has reconnected.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace parley::client::internal {

// A place in a recording.
struct SpeechPlace {
  int64_t milliseconds = 0;
  int64_t segment = 0;
};

struct Settled {
  // No later result concerns the audio or the segments before it.
  SpeechPlace place;
  bool final = false;
};

// Makes the times and the segment index count from `origin`. Nothing if `json` is malformed.
std::optional<Settled> MoveResult(std::string& json, SpeechPlace origin);

// The same for CTM lines, which also get that sequence id. False if one is malformed.
bool MoveCtm(std::string& ctm, SpeechPlace origin, uint64_t sequence_id);

}  // namespace parley::client::internal

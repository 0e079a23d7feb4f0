// Cuts the words of a transcript into the cues of subtitles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "parley/subtitles.h"
#include "parley/transcript.h"

namespace parley::subtitles {

inline constexpr double kMaxCueSeconds = 7;
// A cue stays at least this long, and long enough to be read at this speed, if the next one allows.
inline constexpr double kMinCueSeconds = 1;
inline constexpr double kColumnsPerSecond = 17;

struct Cue {
  int64_t start_ms = 0;
  int64_t end_ms = 0;
  // Not yet escaped.
  std::vector<std::string> lines;
};

// Takes the words of one channel in order, and appends cues to `cues` once they are settled. These
// do not overlap. Not thread-safe.
class CueCutter {
 public:
  // The most words that wait for their cues.
  static constexpr size_t kMaxHeldWords = 128;

  // Each cue starts with `label`.
  CueCutter(const SubtitleLayout& layout, std::string label);

  void Add(Word word, std::vector<Cue>& cues);
  // Promises that no later word starts before `time`.
  void Advance(double time, std::vector<Cue>& cues);
  // Settles all words. No cue is held beyond `limit` for reading.
  void Flush(double limit, std::vector<Cue>& cues);

  // No cue of the waiting words starts before this time.
  double held_from() const {
    return words_.empty() ? std::numeric_limits<double>::infinity() : words_.front().start;
  }

 private:
  // Cuts the waiting words, and settles their cues until at most `kept` words are left.
  void Cut(double limit, size_t kept, std::vector<Cue>& cues);

  SubtitleLayout layout_;
  std::string label_;
  std::vector<Word> words_;
  int64_t shown_until_ms_ = 0;
};

}  // namespace parley::subtitles

// The files of SubRip (SRT) and WebVTT.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "parley/transcript.h"
#include "subtitles/cues.h"

namespace parley::subtitles {

// Writes the subtitles of one recording, piece by piece. Not thread-safe.
class Writer {
 public:
  // If `live` is set, each utterance's cues come at once. Otherwise cues may span utterances, and
  // wait until the writer knows what follows them.
  explicit Writer(SubtitleFormat format, bool live = false, const SubtitleLayout& layout = {})
      : format_(format), live_(live), layout_(layout) {}

  // Both return the next piece of the subtitle file. Utterances come in the order of their first
  // words. `channel` counts from 1, and is 0 if the channels are mixed.
  std::string Add(const Transcript& utterance, int channel = 0);
  std::string Finish(double duration);

 private:
  // Holds `cues`, and writes all that start before `time`.
  std::string Release(std::vector<Cue> cues, double time);

  const SubtitleFormat format_;
  const bool live_;
  const SubtitleLayout layout_;
  std::map<int, CueCutter> cutters_;  // by channel
  std::multimap<int64_t, Cue> held_;  // by start
  bool started_ = false;
  int count_ = 0;
};

}  // namespace parley::subtitles

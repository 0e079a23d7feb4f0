#pragma once

#include <map>
#include <string>

#include "parley/transcript.h"
#include "subtitles/cues.h"

namespace parley::subtitles {

enum class Format { kSrt, kVtt };

// Writes the subtitles of one recording, piece by piece. Not thread-safe.
class Writer {
 public:
  // Unless `live` is set, cues are held back until the writer knows what follows them.
  explicit Writer(Format format, bool live = false) : format_(format), live_(live) {}

  // Both return the next piece of the subtitle file.
  std::string Add(const Transcript& utterance, int channel = 0);
  std::string Finish(double duration);

 private:
  void ProlongLast(double limit);
  std::string Release(std::multimap<double, Cue>::iterator end);

  const Format format_;
  const bool live_;
  std::multimap<double, Cue> held_;  // by start
  bool started_ = false;
  int count_ = 0;
};

}  // namespace parley::subtitles

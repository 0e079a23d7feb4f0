// The cues of SubRip (SRT) and WebVTT.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "parley/transcript.h"

namespace parley::subtitles {

// A wide character, as in Chinese, counts twice.
inline constexpr size_t kMaxCueLineCharacters = 42;
inline constexpr double kMaxCueSeconds = 7;
inline constexpr double kMinCueSeconds = 1;

struct Cue {
  double start = 0;
  double end = 0;
  // The audio channel, from 1; 0 if the channels are mixed.
  int channel = 0;
  // One or two lines, not yet escaped.
  std::vector<std::string> lines;
};

// Cues in order. They do not overlap, and they lie within the utterance's part of the audio.
std::vector<Cue> MakeCues(const Transcript& utterance, int channel);

// Gives a cue that is too short to read more time, up to `limit`.
void Prolong(Cue& cue, double limit);

std::string FormatSrtCue(const Cue& cue, int number);

inline constexpr std::string_view kVttHeader = "WEBVTT\n\n";
std::string FormatVttCue(const Cue& cue);

}  // namespace parley::subtitles

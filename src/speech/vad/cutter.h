#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "speech/vad/loudness.h"

namespace parley::speech {

// A stretch of a stream that a model can decode at once.
struct Clip {
  double start() const;
  double end() const;

  int64_t first_sample = 0;  // in the stream
  std::vector<float> samples;
  std::vector<float> powers;  // of each frame, also of a last one that is not whole
};

struct Pauses {
  int frames = 60;   // of silence after speech that make a pause
  bool cut = false;  // whether a pause ends the clip
};

// Cuts a stream at kVadSampleRate into clips, at places that do not depend on how it arrives.
class Cutter {
 public:
  // A clip that would grow past `max_frames` ends at the quietest place of its last third. If it
  // cuts at pauses, one also ends at each pause after speech, and a full one just before its
  // speech.
  Cutter(int max_frames, Pauses pauses) : max_frames_(max_frames), pauses_(pauses) {}

  // Returns the clips that these samples end.
  std::vector<Clip> Add(std::span<const float> samples);
  // Ends the open clip, which may be empty.
  Clip Flush();

  const Clip& open_clip() const { return open_; }
  // Whether anything like speech has come since this sample of the stream.
  bool SpokeSince(int64_t sample) const { return last_speech_ > sample; }
  // Whether speech has paused since the last call.
  bool TakePause() { return std::exchange(paused_, false); }

 private:
  bool IsSpeech(float power);
  int PlaceToCut() const;
  Clip Cut(int frames);

  const int max_frames_;
  const Pauses pauses_;
  PowerMeter meter_;
  Clip open_;

  float smooth_power_ = 0;
  std::deque<float> recent_levels_;
  int speech_frames_ = 0;     // since the last pause
  int quiet_frames_ = 0;      // since the last speech
  int64_t first_speech_ = 0;  // since the last pause
  int64_t last_speech_ = 0;
  bool paused_ = false;
};

}  // namespace parley::speech

// What the loudness of a recording tells without a model: where nobody can be speaking, and where
// the pauses are. It is measured in the band of speech, for frames of 10 ms.
#pragma once

#include <span>
#include <vector>

namespace parley::speech {

inline constexpr int kVadSampleRate = 16000;
inline constexpr int kFramesInSecond = 100;
inline constexpr int kFrameSamples = kVadSampleRate / kFramesInSecond;
// In decibels below full scale. A few steps of a 16-bit sample.
inline constexpr float kInaudible = -75;

float Decibels(float power);

// Gives the power of each frame of a stream.
class PowerMeter {
 public:
  float Measure(std::span<const float> frame);

 private:
  float low_ = 0;
  float lower_ = 0;
  float band_ = 0;
};

// From `begin` to before `end`.
struct Frames {
  int size() const { return end - begin; }

  int begin = 0;
  int end = 0;
};

// The middle of the quietest stretch of `length` frames that is centred in `within`. Each second
// before the end of `within` counts as `decibels_for_second` louder.
int QuietestFrame(std::span<const float> powers, Frames within, int length,
                  float decibels_for_second = 0);

// The frames of one clip, judged against its own noise and its own speech.
class Loudness {
 public:
  explicit Loudness(std::span<const float> powers);

  // From the first to the last frame of `within` that stands out from steady noise at all.
  Frames Audible(Frames within) const;
  // How many frames of `within` are about as loud as the clip's speech.
  int CountStrong(Frames within) const;
  // A word's frames without the silence at their edges, and without what lies beyond a pause.
  Frames Tighten(Frames word) const;

 private:
  Frames Clamp(Frames frames) const;

  std::vector<float> levels_;
  std::vector<float> smooth_levels_;
  float audible_ = 0;
  float voiced_ = 0;
  float strong_ = 0;
};

}  // namespace parley::speech

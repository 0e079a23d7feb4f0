// Voice activity is a probability of speech for each frame of 32 ms.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace parley::speech {

inline constexpr int kVadSampleRate = 16000;
inline constexpr int kFrameSamples = 512;
inline constexpr double kFrameSeconds = 1.0 * kFrameSamples / kVadSampleRate;

// Rounds to the nearest. std::lround cannot be used in a constant.
constexpr int ToFrames(double seconds) {
  return (static_cast<int>(2 * seconds / kFrameSeconds) + 1) / 2;
}

// Speech begins at the first probability, and lasts while it has the second.
inline constexpr float kSpeechOnset = 0.5F;
inline constexpr float kSpeechOffset = 0.35F;
// Music and noise reach the onset for fewer frames than this, and the shortest word for more.
inline constexpr int kMinSpeechFrames = 4;

// From `begin` to before `end`.
struct Frames {
  int size() const { return end - begin; }
  Frames Within(Frames other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Frames&) const = default;

  int begin = 0;
  int end = 0;
};

int CountFrames(std::span<const Frames> stretches);

// The stretches of speech. The pauses between them are longer than a stop within a word.
std::vector<Frames> FindSpeech(std::span<const float> probabilities);

// The frame of `within` at which a cut does the least harm: the middle of the longest pause or, if
// there is none, the quietest place.
int PlaceToCut(std::span<const float> probabilities, std::span<const float> samples, Frames within);

}  // namespace parley::speech

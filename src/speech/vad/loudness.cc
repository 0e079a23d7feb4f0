#include "speech/vad/loudness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace parley::speech {
namespace {

constexpr int kSmoothFrames = 10;
// Steady noise stays within this of its floor, and speech that can be understood does not.
constexpr float kAboveNoise = 3;
constexpr int kPauseFrames = 20;  // longer than a stop within a word

float MeanPower(std::span<const float> powers, int centre, int length) {
  const int begin = std::max(0, centre - length / 2);
  const int end = std::min<int>(std::ssize(powers), centre - length / 2 + length);
  return std::reduce(powers.begin() + begin, powers.begin() + end) / std::max(1, end - begin);
}

float Percentile(std::vector<float> values, size_t percent) {
  if (values.empty()) return kInaudible;
  const auto place = values.begin() + (values.size() - 1) * percent / 100;
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace

float Decibels(float power) { return 10 * std::log10(power + 1e-10F); }

// Two filters take out what is below 150 Hz, and one what is above 2.5 kHz.
float PowerMeter::Measure(std::span<const float> frame) {
  constexpr float kLowCut = 0.057F;
  constexpr float kHighCut = 0.63F;
  float sum = 0;
  for (float sample : frame) {
    low_ += kLowCut * (sample - low_);
    sample -= low_;
    lower_ += kLowCut * (sample - lower_);
    band_ += kHighCut * (sample - lower_ - band_);
    sum += band_ * band_;
  }
  // In silence they would decay into denormals, which are slow.
  for (float* state : {&low_, &lower_, &band_}) *state = std::abs(*state) < 1e-12F ? 0 : *state;
  return sum / kFrameSamples;
}

int QuietestFrame(std::span<const float> powers, Frames within, int length,
                  float decibels_for_second) {
  int best = within.begin;
  float lowest = std::numeric_limits<float>::infinity();
  for (int frame = within.begin; frame < within.end; ++frame) {
    const float level = Decibels(MeanPower(powers, frame, length)) +
                        decibels_for_second * (within.end - frame) / kFramesInSecond;
    if (level < lowest) {
      lowest = level;
      best = frame;
    }
  }
  return best;
}

Loudness::Loudness(std::span<const float> powers) {
  for (int frame = 0; frame < std::ssize(powers); ++frame) {
    levels_.push_back(Decibels(powers[frame]));
    smooth_levels_.push_back(Decibels(MeanPower(powers, frame, kSmoothFrames)));
  }
  const float noise = Percentile(smooth_levels_, 5);
  audible_ = std::max(noise + kAboveNoise, kInaudible);
  std::vector<float> audible_levels = smooth_levels_;
  std::erase_if(audible_levels, [&](float level) { return level <= audible_; });
  const float speech = Percentile(std::move(audible_levels), 90);
  voiced_ = std::max(audible_ + 2, speech - 35);
  strong_ = std::max((audible_ + speech) / 2, speech - 15);
}

Frames Loudness::Clamp(Frames frames) const {
  const int end = std::clamp<int>(frames.end, 0, std::ssize(levels_));
  return {std::clamp(frames.begin, 0, end), end};
}

Frames Loudness::Audible(Frames within) const {
  auto [begin, end] = Clamp(within);
  while (begin < end && smooth_levels_[begin] <= audible_) ++begin;
  while (begin < end && smooth_levels_[end - 1] <= audible_) --end;
  return {begin, end};
}

int Loudness::CountStrong(Frames within) const {
  const auto [begin, end] = Clamp(within);
  return std::count_if(smooth_levels_.begin() + begin, smooth_levels_.begin() + end,
                       [&](float level) { return level > strong_; });
}

Frames Loudness::Tighten(Frames word) const {
  Frames best = word = Clamp(word);
  float most = 0;
  Frames run{word.begin, word.begin};
  float sound = 0;
  for (int frame = word.begin; frame < word.end; ++frame) {
    if (levels_[frame] <= voiced_) continue;
    if (sound == 0 || frame - run.end >= kPauseFrames) {
      run.begin = frame;
      sound = 0;
    }
    run.end = frame + 1;
    sound += levels_[frame] - voiced_;
    if (sound > most) {
      most = sound;
      best = run;
    }
  }
  return best;
}

}  // namespace parley::speech

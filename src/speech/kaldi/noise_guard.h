// A search can stay in one phone for as long as a hiss, a hum or a tone lasts. That invents a word
// or stretches a real one, and this guard undoes both.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "speech/kaldi/best_path.h"

namespace parley::speech {

// Keeps the levels of one run of a stream's audio. Frames are the search's.
class NoiseGuard {
 public:
  // A shorter word is left as it is.
  static constexpr double kLongWordSeconds = 1;

  NoiseGuard(int sample_rate, double frame_seconds);

  void Accept(std::span<const float> samples);
  // Words' frames now count from this frame of the run, and earlier audio is forgotten.
  void StartPiece(int64_t frame);

  // Cuts each long word down to its part that is not steady noise, and drops it if it has none.
  void Trim(std::vector<TimedWord>& words) const;
  // Whether the frames [first, end) are many, and nothing but steady noise.
  bool IsNoise(float first, float end) const;

 private:
  // A block's power in dB, in two bands.
  struct Level {
    float low;
    float high;
  };

  // False if nothing is left of it.
  bool Trim(TimedWord& word) const;

  size_t block_samples_;
  size_t lag_;
  double frame_seconds_;
  double blocks_per_frame_;
  std::vector<float> pending_;  // `lag_` samples, and then less than a block
  std::vector<Level> levels_;
  int64_t first_block_ = 0;  // that of levels_[0]
  int64_t piece_start_ = 0;
};

}  // namespace parley::speech

#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace parley::media {

// Mixes channels to mono. The result is their mean, with more of a surround mix's centre. While two
// are out of phase, it fades to weights under which neither their sum nor their difference
// vanishes. It adds no delay, and its output does not depend on how the input is cut. Not
// thread-safe.
class Mixer {
 public:
  Mixer() = default;
  // `gain` brings the input into the 16-bit range.
  Mixer(int sample_rate, int channels, float gain);

  // Appends a sample for each frame of `interleaved`.
  void Mix(std::span<const float> interleaved, std::vector<float>& mono);

 private:
  struct Channel {
    float weight = 1;        // at the end of this block
    float last_weight = 1;   // at its start
    int opposes = -1;        // an earlier channel, with which this one is out of phase
    int inverse_blocks = 0;  // how many blocks in a row were nearly the inverse of such a channel
  };

  void Measure(std::span<const float> frames);
  void Weigh(std::span<const float> frames, std::span<float> mono) const;
  void EndBlock();
  void UpdatePhase(size_t channel);
  double Correlation(const std::vector<double>& products, size_t a, size_t b) const;

  float gain_ = 1;
  size_t block_frames_ = 1;
  size_t stride_ = 1;    // between the frames that are measured
  size_t position_ = 0;  // within the block
  int blocks_ = 0;       // counted until `recent_` has settled
  std::vector<Channel> channels_;
  // The sums of the products of each two channels: in this block, and as a moving average.
  std::vector<double> block_;
  std::vector<double> recent_;
};

}  // namespace parley::media

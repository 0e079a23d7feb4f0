#include "media/mixer.h"

#include <algorithm>

namespace parley::media {
namespace {

// The weights change between blocks, and take one block to fade.
constexpr int kBlocksPerSecond = 100;
// A correlation needs no more frames than these, however high the sample rate is.
constexpr size_t kMeasuredFrames = 80;
// The moving average spans about this many blocks.
constexpr int kRecentBlocks = 30;

// Spaced microphones put single vowels out of phase, so a quick verdict needs a near-exact inverse.
// Noise hides that, and the moving average then decides.
constexpr double kInverse = -0.92;
constexpr int kInverseBlocks = 3;
constexpr double kOpposed = -0.6;
constexpr double kInPhase = 0.5;

// Two opposed channels weigh 1.5 and -0.5. Inverting one would cancel what they have in common, and
// dropping it would lose what it alone has.
constexpr float kOpposedShare = 0.5;

// The third channel of 5.1 and 7.1 is the centre, which has the dialogue. It gets half of the mix,
// as a side of a stereo file does.
float UsualWeight(size_t channel, size_t count) {
  return channel == 2 && (count == 6 || count == 8) ? count / 2.0F : 1;
}

}  // namespace

Mixer::Mixer(int sample_rate, int channels, float gain)
    : gain_(gain),
      block_frames_(std::max(sample_rate / kBlocksPerSecond, 1)),
      stride_(std::max<size_t>(block_frames_ / kMeasuredFrames, 1)) {
  if (channels == 1) return;
  channels_.resize(channels);
  for (size_t c = 0; c < channels_.size(); ++c) {
    channels_[c].weight = channels_[c].last_weight = UsualWeight(c, channels);
  }
  block_.resize(channels_.size() * channels_.size());
  recent_ = block_;
}

void Mixer::Mix(std::span<const float> interleaved, std::vector<float>& mono) {
  const size_t width = std::max<size_t>(channels_.size(), 1);
  mono.resize(mono.size() + interleaved.size() / width);
  std::span<float> out = std::span(mono).last(interleaved.size() / width);
  if (width == 1) {
    std::ranges::transform(interleaved, out.begin(), [gain = gain_](float x) { return x * gain; });
    return;
  }
  while (!out.empty()) {
    const size_t count = std::min(out.size(), block_frames_ - position_);
    Measure(interleaved.first(count * width));
    Weigh(interleaved, out.first(count));
    interleaved = interleaved.subspan(count * width);
    out = out.subspan(count);
    position_ += count;
    if (position_ == block_frames_) EndBlock();
  }
}

void Mixer::Measure(std::span<const float> frames) {
  const size_t width = channels_.size();
  const size_t first = (stride_ - position_ % stride_) % stride_;
  for (size_t a = 0; a < width; ++a) {
    for (size_t b = 0; b <= a; ++b) {
      double sum = block_[a * width + b];
      for (size_t at = first * width; at < frames.size(); at += stride_ * width) {
        sum += double{frames[at + a]} * frames[at + b];
      }
      block_[a * width + b] = sum;
    }
  }
}

void Mixer::Weigh(std::span<const float> frames, std::span<float> mono) const {
  const size_t width = channels_.size();
  const float scale = gain_ / width;
  if (width == 2 && channels_[1].weight == 1 && channels_[1].last_weight == 1) {  // the usual case
    for (size_t i = 0; i < mono.size(); ++i) mono[i] = (frames[2 * i] + frames[2 * i + 1]) * scale;
    return;
  }
  for (size_t c = 0; c < width; ++c) {
    const float from = channels_[c].last_weight;
    const float step = (channels_[c].weight - from) / block_frames_;
    const int done = position_;
    for (int i = 0; i < std::ssize(mono); ++i) {
      mono[i] += frames[i * width + c] * (from + step * (done + i));
    }
  }
  for (float& sample : mono) sample *= scale;
}

void Mixer::EndBlock() {
  constexpr double kNegligible = 1e-30;  // keeps silence from decaying into slow subnormal numbers
  for (size_t i = 0; i < block_.size(); ++i) {
    recent_[i] += (block_[i] + kNegligible - recent_[i]) / kRecentBlocks;
  }
  blocks_ = std::min(blocks_ + 1, kRecentBlocks);
  for (size_t c = 0; c < channels_.size(); ++c) {
    UpdatePhase(c);
    Channel& channel = channels_[c];
    channel.last_weight = channel.weight;
    channel.weight = channel.opposes < 0 ? UsualWeight(c, channels_.size()) : -kOpposedShare;
    if (channel.opposes >= 0) channels_[channel.opposes].weight += kOpposedShare;
  }
  std::ranges::fill(block_, 0);
  position_ = 0;
}

void Mixer::UpdatePhase(size_t channel) {
  Channel& state = channels_[channel];
  int inverse = -1;
  int opposed = -1;
  for (int other = static_cast<int>(channel) - 1; other >= 0; --other) {
    if (channels_[other].opposes >= 0) continue;
    if (Correlation(block_, channel, other) < kInverse) inverse = other;
    if (Correlation(recent_, channel, other) < kOpposed) opposed = other;
  }
  state.inverse_blocks = inverse < 0 ? 0 : std::min(state.inverse_blocks + 1, kInverseBlocks);
  if (state.inverse_blocks == kInverseBlocks) {
    state.opposes = inverse;
  } else if (opposed >= 0 && blocks_ == kRecentBlocks) {
    state.opposes = opposed;
  } else if (state.opposes >= 0 && (channels_[state.opposes].opposes >= 0 ||
                                    Correlation(block_, channel, state.opposes) > kInPhase)) {
    state.opposes = -1;
  }
}

// From -1 to 1. It nears 0 if the levels differ much, since such channels cannot cancel, and for
// sound at the level of rounding noise. `b` is before `a`.
double Mixer::Correlation(const std::vector<double>& products, size_t a, size_t b) const {
  const size_t width = channels_.size();
  const double rounding_noise = kMeasuredFrames / (double{gain_} * gain_);
  return 2 * products[a * width + b] /
         (products[a * width + a] + products[b * width + b] + rounding_noise);
}

}  // namespace parley::media

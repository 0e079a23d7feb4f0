#include "speech/kaldi/noise_guard.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace parley::speech {
namespace {

constexpr double kBlockSeconds = 0.03;
// The difference of samples this far apart passes a voice's vowels, but neither rumble nor an
// offset.
constexpr double kLagSeconds = 0.001;

// A block is noise if so many blocks of its word have nearly its level. They need not be adjacent,
// so ringing counts too. Speech does not come back to one level that often.
constexpr int kAlikeBlocks = 12;
constexpr float kAlikeDecibels = 1;
// Fewer other blocks in a row are chance, or the edge of a tone.
constexpr int kSpeechBlocks = 3;
// A word may have this many blocks of noise within it.
constexpr int kGapBlocks = 10;

// The mean square of each sample's difference from the one `lag` before it, in dB.
float DifferenceLevel(const float* samples, size_t count, size_t lag) {
  std::array<float, 16> sums{};  // independent, so that the loop is vectorized
  for (size_t first = 0; first + sums.size() <= count; first += sums.size()) {
    const float* now = samples + first;
    const float* before = now - lag;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += (now[i] - before[i]) * (now[i] - before[i]);
  }
  return 10 * std::log10(1 + std::accumulate(sums.begin(), sums.end(), 0.0F) / count);
}

struct Blocks {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
};

Blocks LongestSpeech(const std::vector<bool>& noise) {
  Blocks longest;
  Blocks open;
  for (int end = 1, run = 0; end <= std::ssize(noise); ++end) {
    run = noise[end - 1] ? 0 : run + 1;
    if (run < kSpeechBlocks) continue;
    if (open.size() == 0 || end - run - open.end > kGapBlocks) open.first = end - run;
    open.end = end;
    if (open.size() > longest.size()) longest = open;
  }
  return longest;
}

}  // namespace

NoiseGuard::NoiseGuard(int sample_rate, double frame_seconds)
    : block_samples_(std::max(1L, std::lround(kBlockSeconds * sample_rate))),
      lag_(std::max(1L, std::lround(kLagSeconds * sample_rate))),
      frame_seconds_(frame_seconds),
      blocks_per_frame_(frame_seconds * sample_rate / block_samples_),
      pending_(lag_) {}

void NoiseGuard::Accept(std::span<const float> samples) {
  while (!samples.empty()) {
    const auto part =
        samples.first(std::min(samples.size(), lag_ + block_samples_ - pending_.size()));
    pending_.insert(pending_.end(), part.begin(), part.end());
    samples = samples.subspan(part.size());
    if (pending_.size() < lag_ + block_samples_) return;
    const float* block = pending_.data() + lag_;
    levels_.push_back(
        {DifferenceLevel(block, block_samples_, lag_), DifferenceLevel(block, block_samples_, 1)});
    pending_.erase(pending_.begin(), pending_.end() - lag_);
  }
}

void NoiseGuard::StartPiece(int64_t frame) {
  piece_start_ = frame;
  const auto block = static_cast<int64_t>(frame * blocks_per_frame_);
  const int64_t old = std::clamp<int64_t>(block - first_block_, 0, std::ssize(levels_));
  levels_.erase(levels_.begin(), levels_.begin() + old);
  first_block_ += old;
}

bool NoiseGuard::Trim(TimedWord& word) const {
  if ((word.end_frame - word.first_frame) * frame_seconds_ < kLongWordSeconds) return true;
  const double origin = piece_start_ * blocks_per_frame_ - first_block_;
  const auto block_at = [&](float frame) {
    return std::clamp<int64_t>(std::llround(origin + frame * blocks_per_frame_), 0,
                               std::ssize(levels_));
  };
  const int64_t first = block_at(word.first_frame);
  const auto levels = std::span(levels_).subspan(first, block_at(word.end_frame) - first);

  std::vector<bool> noise;
  for (const Level& level : levels) {
    int alike = 0;
    for (auto other = levels.begin(); other != levels.end() && alike < kAlikeBlocks; ++other) {
      alike += std::abs(other->low - level.low) <= kAlikeDecibels &&
               std::abs(other->high - level.high) <= kAlikeDecibels;
    }
    noise.push_back(alike == kAlikeBlocks);
  }
  if (std::ranges::count(noise, true) < kAlikeBlocks) return true;

  const Blocks speech = LongestSpeech(noise);
  const auto frame_at = [&](int block) {
    return std::clamp(static_cast<float>((first + block - origin) / blocks_per_frame_),
                      word.first_frame, word.end_frame);
  };
  word = {word.id, frame_at(speech.first), frame_at(speech.end), word.confidence};
  return speech.size() > 0;
}

void NoiseGuard::Trim(std::vector<TimedWord>& words) const {
  size_t kept = 0;
  for (TimedWord& word : words) {
    if (Trim(word)) words[kept++] = word;
  }
  words.resize(kept);
}

bool NoiseGuard::IsNoise(float first, float end) const {
  TimedWord word{.first_frame = first, .end_frame = end};
  return !Trim(word);
}

}  // namespace parley::speech

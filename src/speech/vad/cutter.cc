#include "speech/vad/cutter.h"

#include <algorithm>

namespace parley::speech {
namespace {

// A cut needs a pause of this length, rather than the stop within a word.
constexpr int kCutFrames = 30;
// A short clip may cost as much as a full one, so a later pause wins over a slightly deeper one.
constexpr float kDecibelsForSecond = 1;

// Speech is this far above the quietest, and at most this far below the loudest, of these frames.
constexpr float kAboveQuietest = 8;
constexpr float kBelowLoudest = 32;
constexpr size_t kRecentFrames = 3 * kFramesInSecond;
constexpr int kMinSpeechFrames = 8;  // more than a click
constexpr int kLeadFrames = 50;      // before speech, for its soft beginning

}  // namespace

double Clip::start() const { return static_cast<double>(first_sample) / kVadSampleRate; }
double Clip::end() const {
  return static_cast<double>(first_sample + std::ssize(samples)) / kVadSampleRate;
}

bool Cutter::IsSpeech(float power) {
  smooth_power_ = recent_levels_.empty() ? power : (smooth_power_ + power) / 2 + 1e-15F;
  const float level = Decibels(smooth_power_);
  if (recent_levels_.size() == kRecentFrames) recent_levels_.pop_front();
  recent_levels_.push_back(level);
  const auto [quietest, loudest] = std::ranges::minmax(recent_levels_);
  return level > std::max({quietest + kAboveQuietest, loudest - kBelowLoudest, kInaudible});
}

int Cutter::PlaceToCut() const {
  // The wait before an utterance must not use up its clip.
  const int64_t waited = (first_speech_ - open_.first_sample) / kFrameSamples;
  if (pauses_.cut && speech_frames_ > 0 && waited >= 2 * kLeadFrames) {
    return static_cast<int>(waited) - kLeadFrames;
  }
  return QuietestFrame(open_.powers, {max_frames_ * 2 / 3, max_frames_ - kCutFrames / 2},
                       kCutFrames, kDecibelsForSecond);
}

std::vector<Clip> Cutter::Add(std::span<const float> samples) {
  std::vector<Clip> clips;
  while (!samples.empty()) {
    // Only now, so that a recording of exactly one clip stays whole.
    if (std::ssize(open_.powers) == max_frames_) clips.push_back(Cut(PlaceToCut()));
    const size_t count =
        std::min(samples.size(), kFrameSamples - open_.samples.size() % kFrameSamples);
    open_.samples.insert(open_.samples.end(), samples.begin(), samples.begin() + count);
    samples = samples.subspan(count);
    if (open_.samples.size() % kFrameSamples != 0) break;
    open_.powers.push_back(meter_.Measure(std::span(open_.samples).last(kFrameSamples)));
    if (IsSpeech(open_.powers.back())) {
      quiet_frames_ = 0;
      last_speech_ = open_.first_sample + std::ssize(open_.samples);
      if (speech_frames_++ == 0) first_speech_ = last_speech_;
    } else if (quiet_frames_ < pauses_.frames) {
      ++quiet_frames_;
      if (quiet_frames_ < pauses_.frames || std::exchange(speech_frames_, 0) < kMinSpeechFrames)
        continue;
      paused_ = true;
      if (pauses_.cut) clips.push_back(Cut(std::ssize(open_.powers)));
    }
  }
  return clips;
}

Clip Cutter::Flush() {
  if (const size_t rest = open_.samples.size() % kFrameSamples; rest > 0) {
    open_.powers.push_back(meter_.Measure(std::span(open_.samples).last(rest)) * kFrameSamples /
                           rest);
  }
  speech_frames_ = 0;
  return Cut(std::ssize(open_.powers));
}

Clip Cutter::Cut(int frames) {
  const int count = std::min<int>(frames * kFrameSamples, std::ssize(open_.samples));
  Clip clip = std::exchange(open_, {open_.first_sample + count,
                                    {open_.samples.begin() + count, open_.samples.end()},
                                    {open_.powers.begin() + frames, open_.powers.end()}});
  clip.samples.resize(count);
  clip.powers.resize(frames);
  return clip;
}

}  // namespace parley::speech

#include "speech/stream/span.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace parley::speech {
namespace {

constexpr int kMaxAttempts = 6;
constexpr int kMinSoundFrames = 8;
// The silence that is left around the sound.
constexpr int kMarginFrames = kFramesInSecond;
// This much loud sound after the last word is speech that a hypothesis has missed.
constexpr int kMissedFrames = 50;
constexpr int kSeamFrames = 20;  // how far from that word's end the next attempt may begin

constexpr float kSureOfLanguage = 0.8F;
constexpr size_t kWordsForLanguage = 4;

int ToFrame(double seconds) { return static_cast<int>(std::lround(seconds * kFramesInSecond)); }

}  // namespace

Span::Span(Clip clip)
    : clip_(std::move(clip)), start_(clip_.start()), end_(clip_.end()), loudness_(clip_.powers) {
  DecodeFrom(0);
}

void Span::DecodeFrom(int frame) {
  const int frames = std::ssize(clip_.powers);
  const Frames sound = loudness_.Audible({frame, frames});
  undecoded_ = {std::max(frame, sound.begin - kMarginFrames),
                std::min(frames, sound.end + kMarginFrames)};
  if (sound.size() >= kMinSoundFrames) return;
  undecoded_ = {};
  clip_ = {};
}

std::vector<float> Span::NextSamples() const {
  const int end = std::min<int>(undecoded_.end * kFrameSamples, std::ssize(clip_.samples));
  return {clip_.samples.begin() + undecoded_.begin * kFrameSamples, clip_.samples.begin() + end};
}

void Span::Take(SpanHypothesis hypothesis) {
  const auto frame_of = [&](double seconds) { return undecoded_.begin + ToFrame(seconds); };
  const auto time_of = [&](int frame) {
    return std::min(end_, start_ + 1.0 * frame / kFramesInSecond);
  };
  size_t word_count = 0;
  int covered = undecoded_.begin;
  for (SpanHypothesis::Segment& segment : hypothesis.segments) {
    std::vector<Word>& words = segment.words;
    if (words.empty()) continue;
    const int end = frame_of(std::max(segment.end, words.back().end));
    covered = std::max(covered, end);
    const int begin = frame_of(std::min(segment.start, words.front().start));
    if (loudness_.Audible({begin, end}).size() == 0) continue;
    for (Word& word : words) {
      const Frames spoken = loudness_.Tighten({frame_of(word.start), frame_of(word.end)});
      word.start = time_of(spoken.begin);
      word.end = time_of(spoken.end);
    }
    word_count += words.size();
    segments_.push_back(std::move(words));
  }
  if (word_count > 0 && !language_) {
    language_ = hypothesis.language;
    sure_of_language_ =
        hypothesis.language_probability >= kSureOfLanguage && word_count >= kWordsForLanguage;
  }
  const bool missed = covered > undecoded_.begin && ++attempts_ < kMaxAttempts &&
                      loudness_.CountStrong({covered, undecoded_.end}) >= kMissedFrames;
  DecodeFrom(missed ? QuietestFrame(clip_.powers, {covered, covered + kSeamFrames}, kMinSoundFrames)
                    : std::ssize(clip_.powers));
}

}  // namespace parley::speech

#include "speech/whisper/window.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "speech/whisper/words.h"

namespace parley::speech::whisper {
namespace {

constexpr int kMinSoundFrames = 8;
// The silence that is left around the sound.
constexpr int kMarginFrames = kFramesInSecond;
// This much loud sound after the last word is speech that a run has missed.
constexpr int kMissedFrames = 50;
constexpr int kSeamFrames = 20;  // how far from that word's end the next run may begin

constexpr float kSureOfLanguage = 0.8F;
constexpr size_t kWordsForLanguage = 4;

int ToFrame(double seconds) { return static_cast<int>(std::lround(seconds * kFramesInSecond)); }

// In noise Whisper doubts that there is speech, and then writes something unlikely or a stock
// phrase.
bool IsInvented(const Hearing& hearing) {
  constexpr float kDoubt = 0.6F;
  constexpr float kUnlikely = -1;
  constexpr size_t kPhraseTokens = 8;
  size_t tokens = 0;
  for (const HeardSegment& segment : hearing.segments) tokens += segment.tokens.size();
  return hearing.no_speech_probability > kDoubt &&
         (hearing.mean_log_probability < kUnlikely || tokens <= kPhraseTokens);
}

}  // namespace

Window::Window(Clip clip)
    : clip_(std::move(clip)), start_(clip_.start()), end_(clip_.end()), loudness_(clip_.powers) {
  HearFrom(0);
}

void Window::HearFrom(int frame) {
  const int frames = std::ssize(clip_.powers);
  const Frames sound = loudness_.Audible({frame, frames});
  unheard_ = {std::max(frame, sound.begin - kMarginFrames),
              std::min(frames, sound.end + kMarginFrames)};
  if (sound.size() >= kMinSoundFrames) return;
  unheard_ = {};
  clip_ = {};
}

std::vector<float> Window::NextSamples() const {
  const int end = std::min<int>(unheard_.end * kFrameSamples, std::ssize(clip_.samples));
  return {clip_.samples.begin() + unheard_.begin * kFrameSamples, clip_.samples.begin() + end};
}

void Window::Take(const Hearing& hearing, const text::Tokenizer& tokenizer) {
  const auto frame_of = [&](double seconds) { return unheard_.begin + ToFrame(seconds); };
  const auto time_of = [&](int frame) {
    return std::min(end_, start_ + 1.0 * frame / kFramesInSecond);
  };
  size_t word_count = 0;
  int covered = unheard_.begin;
  for (const HeardSegment& segment :
       IsInvented(hearing) ? std::span<const HeardSegment>() : hearing.segments) {
    std::vector<Word> words = ToWords(segment.tokens, tokenizer);
    if (words.empty()) continue;
    const int end = frame_of(std::max(segment.end.value_or(0), words.back().end));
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
    language_ = hearing.language;
    sure_of_language_ =
        hearing.language_probability >= kSureOfLanguage && word_count >= kWordsForLanguage;
  }
  const bool missed = covered > unheard_.begin && ++runs_ < kMaxRuns &&
                      loudness_.CountStrong({covered, unheard_.end}) >= kMissedFrames;
  HearFrom(missed ? QuietestFrame(clip_.powers, {covered, covered + kSeamFrames}, kMinSoundFrames)
                  : std::ssize(clip_.powers));
}

}  // namespace parley::speech::whisper

#include "speech/stream/word_placement.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace parley::speech {
namespace {

constexpr double kMinWordSeconds = 0.03;
// An aligner may squeeze a real word or two, but not this many in a row.
constexpr size_t kCrowdedWords = 3;
constexpr double kMinHoleSeconds = 1.2;

int CountDigits(const Word& word) {
  return static_cast<int>(std::ranges::count_if(word.text, absl::ascii_isdigit));
}

// More than the word takes when it is spoken slowly. A longer one hides speech that was missed.
double LongestTime(const Word& word) {
  return 1 + 0.1 * static_cast<double>(word.text.size()) + 0.6 * CountDigits(word);
}

// The detector notices speech a frame late.
TimeRange TimesOf(Frames stretch) {
  return {std::max(0, stretch.begin - 1) * kFrameSeconds, stretch.end * kFrameSeconds};
}

// Minus the distance, if they do not overlap.
double Overlap(const Word& word, Frames stretch) {
  const auto [start, end] = TimesOf(stretch);
  return std::min(word.end, end) - std::max(word.start, start);
}

// An aligner gives a pause to the word after it, so the stretch in which a word ends counts double.
double Claim(const Word& word, Frames stretch) {
  const double overlap = Overlap(word, stretch);
  return overlap > 0 && word.end <= TimesOf(stretch).end ? 2 * overlap : overlap;
}

bool IsSqueezed(const Word& word) { return word.end - word.start < kMinWordSeconds; }

std::vector<Word> WithRoom(std::span<const Word> words, double end_of_speech) {
  std::vector<Word> kept;
  for (size_t first = 0, end = 0; first < words.size(); first = end) {
    while (end < words.size() && IsSqueezed(words[end])) ++end;
    const bool beyond =
        end == words.size() && words[first].start > end_of_speech - 2 * kMinWordSeconds;
    if (end - first >= kCrowdedWords || beyond) continue;
    end = std::max(end, first + 1);
    kept.insert(kept.end(), words.begin() + first, words.begin() + end);
  }
  return kept;
}

}  // namespace

std::vector<Word> PlaceWords(std::span<const Word> words, std::span<const Frames> speech,
                             double reach) {
  std::vector<Word> placed;
  if (speech.empty()) return placed;
  for (Word& word : WithRoom(words, TimesOf(speech.back()).end)) {
    Frames under =
        std::ranges::max(speech, {}, [&](Frames stretch) { return Claim(word, stretch); });
    if (Overlap(word, under) < -reach) continue;
    // Only a number goes on after a pause.
    for (const Frames stretch : CountDigits(word) > 1 ? speech : speech.first(0)) {
      if (Overlap(word, stretch) < kMinSpeechFrames * kFrameSeconds) continue;
      under = {std::min(under.begin, stretch.begin), std::max(under.end, stretch.end)};
    }
    const auto [start, end] = TimesOf(under);
    word.start = std::clamp(word.start, start, std::max(start, end - kMinWordSeconds));
    if (!placed.empty()) word.start = std::max(word.start, placed.back().end);
    word.end = std::max(std::min(word.end, end), word.start + kMinWordSeconds);
    placed.push_back(std::move(word));
  }
  return placed;
}

std::vector<Frames> FindMissed(std::span<const Word> words, Frames stretch) {
  std::vector<Frames> holes;
  int covered = stretch.begin;
  bool has_words = false;
  const auto skip_to = [&](int frame) {
    if (frame - covered >= ToFrames(kMinHoleSeconds)) holes.push_back({covered, frame});
  };
  for (const Word& word : words) {
    if (Overlap(word, stretch) <= 0 || word.end - word.start > LongestTime(word)) continue;
    has_words = true;
    skip_to(ToFrames(word.start));
    covered = std::max(covered, ToFrames(word.end));
  }
  skip_to(stretch.end);
  return has_words ? holes : std::vector{stretch};
}

void AddMissed(std::span<const Frames> frames, double start, double end,
               std::vector<TimeRange>& missed) {
  for (const Frames hole : frames) {
    const double from = start + hole.begin * kFrameSeconds;
    if (missed.empty() || from - missed.back().end > kFrameSeconds) missed.push_back({from});
    missed.back().end = std::min(end, start + hole.end * kFrameSeconds);
  }
}

}  // namespace parley::speech

#include "speech/stream/word_placement.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "speech/stream/words.h"

namespace parley::speech {
namespace {

constexpr double kMinWordSeconds = 0.03;
// An aligner may squeeze a real word or two, but not this many in a row.
constexpr size_t kCrowdedWords = 3;
constexpr double kMaxOverhangSeconds = 0.3;  // of a word beyond its own stretch
constexpr double kMinHoleSeconds = 1.2;
constexpr double kLongPauseSeconds = 1;
// A full stop after a shorter word, or amid one, may only mark an abbreviation.
constexpr size_t kMaxAbbreviationBytes = 5;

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

Frames StretchOf(const Word& word, std::span<const Frames> speech) {
  return std::ranges::max(speech, {}, [&](Frames stretch) { return Claim(word, stretch); });
}

// In a script without spaces, a word here is a single token, which may be briefer.
bool IsSqueezed(const Word& word) {
  return word.end - word.start < kMinWordSeconds / (word.attached ? 3 : 1);
}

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
  const std::vector<Word> kept = WithRoom(words, TimesOf(speech.back()).end);
  for (size_t i = 0; i < kept.size(); ++i) {
    Word word = kept[i];
    Frames under = StretchOf(word, speech);
    // A sentence's first word may be timed anywhere in the pause before it, or over a short stretch
    // there.
    const bool leads = i > 0 && i + 1 < kept.size() && EndsSentence(kept[i - 1]) &&
                       !EndsSentence(word) && kept[i + 1].start - word.end < reach;
    const bool passes_over = word.end > TimesOf(under).end + kMaxOverhangSeconds;
    if (leads && (passes_over || Overlap(word, under) < kMinSpeechFrames * kFrameSeconds)) {
      under = StretchOf(kept[i + 1], speech);
    } else if (Overlap(word, under) < -reach) {
      continue;
    }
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

std::vector<Word> BoundWords(std::vector<Word> words, Frames frames) {
  const auto [start, end] = TimesOf(frames);
  for (Word& word : words) {
    word.start = std::clamp(word.start, start, end);
    word.end = std::clamp(word.end, start, end);
  }
  return words;
}

bool IsContinuation(const Word& last, Frames speech) {
  const double room = speech.end * kFrameSeconds - last.start;
  return !last.attached && room <= 0.4 && last.confidence < std::min(0.95 - 1.25 * room, 0.8);
}

bool EndsSegment(const Word& word, const Word& next, std::span<const Frames> speech) {
  if (next.start - word.end >= kLongPauseSeconds) return true;
  const size_t stop = word.text.find('.');
  const bool may_go_on =
      stop != std::string::npos && (stop < kMaxAbbreviationBytes || stop + 1 < word.text.size());
  return EndsSentence(word) && (!may_go_on || StretchOf(word, speech) != StretchOf(next, speech));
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

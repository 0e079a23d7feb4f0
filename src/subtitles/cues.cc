#include "subtitles/cues.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "subtitles/breaks.h"

namespace parley::subtitles {
namespace {

// A longer pause ends a cue, so that no word shows long before it is said.
constexpr double kMaxPauseSeconds = 1;
constexpr double kMaxPauseInBondSeconds = 2;
// Each second of pause adds this to a break's strength, which only a sentence's end makes full.
constexpr double kStrengthPerSecond = 1.25;
constexpr double kMaxStrengthInSentence = 0.8;
// A full window's last words are cut again with those that follow.
constexpr size_t kKeptWords = CueCutter::kMaxHeldWords / 2;

// The cut minimizes a sum of costs. A line also costs the square of how full it is, which keeps
// lines even, and a cue costs the square of the strength of each break that it runs over.
constexpr double kCueCost = 1;
constexpr double kFurtherLineCost = 0.5;
constexpr double kWeakCueBreakCost = 2;
constexpr double kWeakLineBreakCost = 0.2;
constexpr double kCostPerMissingSecond = 2;  // of the time to read a cue
constexpr double kImpossible = std::numeric_limits<double>::infinity();

// The cost of a cue that ends inside a bond. A line that does costs half as much.
double BondCost(Bond bond) { return bond == Bond::kFirm ? 100 : bond == Bond::kLikely ? 20 : 0; }

double ReadingSeconds(int columns) {
  return std::clamp(columns / kColumnsPerSecond, kMinCueSeconds, kMaxCueSeconds);
}

// The best cut of a run of words into cues and lines, by dynamic programming. Ranges of words are
// [first, end).
class Cuts {
 public:
  // `limit` is the start of whatever follows the words.
  Cuts(std::span<const Word> words, const SubtitleLayout& layout, std::string_view label,
       double limit)
      : words_(words), layout_(layout), label_(label), limit_(limit), breaks_(BreaksBefore(words)) {
    offsets_.push_back(0);
    for (const Word& word : words) {
      offsets_.push_back(offsets_.back() + Columns(word.text) + (word.attached ? 0 : 1));
    }
    best_.resize(words.size() + 1);
    best_.back().cost = 0;
    for (size_t first = words.size(); first-- > 0;) ChooseCueAt(first);
  }

  // The cue that starts with word `first`, which then moves past it.
  Cue Next(size_t& first) const {
    const std::vector<size_t>& ends = best_[first].line_ends;
    const double start = words_[first].start;
    const double wanted = std::max(words_[ends.back() - 1].end,
                                   start + ReadingSeconds(Width(first, ends.back(), true)));
    const double end = std::min({wanted, StartOf(ends.back()), start + kMaxCueSeconds});
    Cue cue{std::llround(start * 1000), std::llround(end * 1000)};
    for (const size_t line_end : ends) {
      std::string line(cue.lines.empty() ? label_ : "");
      for (const size_t line_first = first; first < line_end; ++first) {
        const Word& word = words_[first];
        absl::StrAppend(&line, first == line_first || word.attached ? "" : " ", word.text);
      }
      cue.lines.push_back(std::move(line));
    }
    return cue;
  }

 private:
  // The best way to go on from a word: the cost of all the rest, and the lines of the first cue.
  struct Choice {
    double cost = kImpossible;
    std::vector<size_t> line_ends;
  };
  // The best way to fill some lines up to a word, and the first word of the last of them.
  struct Wrap {
    double cost = kImpossible;
    size_t line_first = 0;
  };

  double StartOf(size_t word) const { return word < words_.size() ? words_[word].start : limit_; }

  int Width(size_t first, size_t end, bool with_label) const {
    return offsets_[end] - offsets_[first] - (words_[first].attached ? 0 : 1) +
           (with_label ? static_cast<int>(label_.size()) : 0);
  }

  // From 0 to 1: how good a break before this word is.
  double Strength(size_t word) const {
    if (breaks_[word].bond == Bond::kFirm) return 0;
    const double pause = std::max(0.0, words_[word].start - words_[word - 1].end);
    const double punctuation = breaks_[word].punctuation;
    return std::max(punctuation,
                    std::min(kMaxStrengthInSentence, punctuation + kStrengthPerSecond * pause));
  }

  double CueBreakCost(size_t word) const {
    if (word == words_.size()) return 0;
    return BondCost(breaks_[word].bond) + kWeakCueBreakCost * (1 - Strength(word));
  }

  double LineBreakCost(size_t word) const {
    return kFurtherLineCost + BondCost(breaks_[word].bond) / 2 +
           kWeakLineBreakCost * (1 - Strength(word));
  }

  Wrap& WrapOf(size_t end, int lines) { return wraps_[end * layout_.max_lines + lines - 1]; }

  // Wraps the words of a cue into each number of lines, given the wraps of all its beginnings.
  // False if they do not fit.
  bool WrapCue(size_t first, size_t end) {
    for (int lines = 1; lines <= layout_.max_lines; ++lines) WrapOf(end, lines) = {};
    bool fits = false;
    for (size_t line = end; line-- > first;) {
      const double fill = 1.0 * Width(line, end, line == first) / layout_.max_line_width;
      if (fill > 1 && line + 1 < end) break;
      for (int lines = line == first ? 1 : 2; lines <= (line == first ? 1 : layout_.max_lines);
           ++lines) {
        const double before = lines == 1 ? 0 : WrapOf(line, lines - 1).cost + LineBreakCost(line);
        if (before + fill * fill >= WrapOf(end, lines).cost) continue;
        WrapOf(end, lines) = {before + fill * fill, line};
        fits = true;
      }
    }
    return fits;
  }

  void ChooseCueAt(size_t first) {
    const double start = words_[first].start;
    Choice& best = best_[first];
    double inner = 0;
    for (size_t end = first + 1; end <= words_.size() && WrapCue(first, end); ++end) {
      if (end > first + 1) {
        if (words_[end - 1].end - start > kMaxCueSeconds) break;
        inner += Strength(end - 1) * Strength(end - 1);
      }
      const double missing = ReadingSeconds(Width(first, end, true)) - (StartOf(end) - start);
      const double rest = kCueCost + inner + kCostPerMissingSecond * std::max(0.0, missing) +
                          CueBreakCost(end) + best_[end].cost;
      for (int lines = 1; lines <= layout_.max_lines; ++lines) {
        // The first choice is taken at any cost, so that even absurd times give a cue.
        if (!best.line_ends.empty() && !(rest + WrapOf(end, lines).cost < best.cost)) continue;
        best.cost = rest + WrapOf(end, lines).cost;
        best.line_ends.assign(lines, end);
        for (int line = lines - 1; line > 0; --line) {
          best.line_ends[line - 1] = WrapOf(best.line_ends[line], line + 1).line_first;
        }
      }
    }
  }

  std::span<const Word> words_;
  const SubtitleLayout& layout_;
  std::string_view label_;
  double limit_;
  std::vector<Break> breaks_;
  std::vector<int> offsets_;  // the columns before each word, and of all
  std::vector<Choice> best_;
  std::vector<Wrap> wraps_ = std::vector<Wrap>((words_.size() + 1) * layout_.max_lines);
};

}  // namespace

CueCutter::CueCutter(const SubtitleLayout& layout, std::string label)
    : layout_(layout), label_(std::move(label)) {}

void CueCutter::Add(Word word, std::vector<Cue>& cues) {
  // A line break or an empty line would end the cue in the file.
  std::ranges::replace_if(word.text, absl::ascii_iscntrl, ' ');
  absl::StripAsciiWhitespace(&word.text);
  if (word.text.empty()) return;
  if (!words_.empty()) {
    const Word& last = words_.back();
    word.start = std::max(word.start, last.start);
    const double pause = word.start - last.end;
    if (pause > kMaxPauseInBondSeconds ||
        (pause > kMaxPauseSeconds && BreakBetween(last.text, word.text).bond != Bond::kFirm)) {
      Cut(word.start, 0, cues);
    } else if (words_.size() == kMaxHeldWords) {
      Cut(word.start, kKeptWords, cues);
    }
  }
  word.end = std::max(word.end, word.start);
  words_.push_back(std::move(word));
}

void CueCutter::Advance(double time, std::vector<Cue>& cues) {
  // After so long, the next word can neither join the last cue nor cut it short.
  if (!words_.empty() && time >= words_.back().end + kMaxCueSeconds) Cut(time, 0, cues);
}

void CueCutter::Flush(double limit, std::vector<Cue>& cues) {
  if (!words_.empty()) Cut(std::max(limit, words_.back().end), 0, cues);
}

void CueCutter::Cut(double limit, size_t kept, std::vector<Cue>& cues) {
  const Cuts cuts(words_, layout_, label_, limit);
  size_t first = 0;
  while (words_.size() - first > kept) {
    Cue& cue = cues.emplace_back(cuts.Next(first));
    // Words may share a time, but players skip a cue without a length.
    cue.start_ms = std::max(cue.start_ms, shown_until_ms_);
    shown_until_ms_ = cue.end_ms = std::max(cue.end_ms, cue.start_ms + 1);
  }
  words_.erase(words_.begin(), words_.begin() + first);
}

}  // namespace parley::subtitles

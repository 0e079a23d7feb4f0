#include "cli/subtitles.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace parley::cli {
namespace {

using Words = std::span<const Word>;

// A longer pause ends a cue, so that no word shows long before it is said.
constexpr double kMaxPauseSeconds = 1;

std::string Join(std::string_view label, Words words) {
  std::string line(label);
  for (const Word& word : words) absl::StrAppend(&line, line.empty() ? "" : " ", word.text);
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return line;
}

size_t Characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xC0) != 0x80; });
}

// One line, or the most even two. None if the words do not fit; but a single word always does.
std::vector<std::string> Wrap(std::string_view label, Words words) {
  const std::string whole = Join(label, words);
  const size_t length = Characters(whole);
  if (words.size() == 1 || length <= kMaxCueLineCharacters) return {whole};
  std::vector<std::string> best;
  if (length > 2 * kMaxCueLineCharacters + 1) return best;
  size_t narrowest = kMaxCueLineCharacters + 1;
  for (size_t cut = 1; cut < words.size(); ++cut) {
    const std::string top = Join(label, words.first(cut));
    const size_t width = std::max(Characters(top), length - Characters(top) - 1);
    if (width >= narrowest) continue;
    narrowest = width;
    best = {top, Join("", words.subspan(cut))};
  }
  return best;
}

double PauseBefore(Words words, size_t index) { return words[index].start - words[index - 1].end; }

// A pause makes the best break, and failing that the middle.
size_t BestBreak(Words words) {
  size_t best = 1;
  double best_score = std::numeric_limits<double>::lowest();
  for (size_t cut = 1; cut < words.size(); ++cut) {
    const double off_middle = 2.0 * cut / words.size() - 1;
    const double score = PauseBefore(words, cut) - 0.5 * off_middle * off_middle;
    if (score <= best_score) continue;
    best_score = score;
    best = cut;
  }
  return best;
}

void AddCues(std::string_view label, Words words, std::vector<Cue>& cues) {
  Cue cue = {.start = words.front().start, .end = words.back().end, .lines = Wrap(label, words)};
  if (words.size() == 1 || (!cue.lines.empty() && cue.end - cue.start <= kMaxCueSeconds)) {
    cues.push_back(std::move(cue));
    return;
  }
  const size_t cut = BestBreak(words);
  AddCues(label, words.first(cut), cues);
  AddCues(label, words.subspan(cut), cues);
}

std::string Timing(const Cue& cue, char decimal_mark) {
  const auto clock = [&](int64_t ms) {
    return absl::StrFormat("%02d:%02d:%02d%c%03d", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                           decimal_mark, ms % 1000);
  };
  const int64_t start = std::llround(cue.start * 1000);
  const int64_t end = std::llround(cue.end * 1000);
  return absl::StrCat(clock(start), " --> ", clock(std::max(end, start + 1)), "\n");
}

}  // namespace

std::vector<Cue> MakeCues(const Transcript& utterance, int channel) {
  const std::string label = channel == 0 ? "" : absl::StrCat("[", channel, "]");
  std::vector<Cue> cues;
  for (Words rest = utterance.words; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && PauseBefore(rest, count) <= kMaxPauseSeconds) ++count;
    AddCues(label, rest.first(count), cues);
    rest = rest.subspan(count);
  }
  for (size_t i = 0; i < cues.size(); ++i) {
    Cue& cue = cues[i];
    const double limit = i + 1 < cues.size() ? cues[i + 1].start : std::max(utterance.end, cue.end);
    cue.end = std::min(limit,
                       std::clamp(cue.end, cue.start + kMinCueSeconds, cue.start + kMaxCueSeconds));
    cue.channel = channel;
  }
  return cues;
}

std::string FormatSrtCue(const Cue& cue, int number) {
  std::string text = absl::StrCat(number, "\n", Timing(cue, ','));
  for (const std::string& line : cue.lines) {
    // SubRip has no escapes, and players take these for markup. So they become look-alikes.
    text += absl::StrReplaceAll(
        line, {{"<", "\u2039"}, {">", "\u203a"}, {"{", "("}, {"}", ")"}, {"\\", "\u2216"}});
    text += '\n';
  }
  return text + "\n";
}

std::string FormatVttCue(const Cue& cue) {
  std::string text = Timing(cue, '.');
  for (const std::string& line : cue.lines) {
    text += absl::StrReplaceAll(line, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
    text += '\n';
  }
  return text + "\n";
}

}  // namespace parley::cli

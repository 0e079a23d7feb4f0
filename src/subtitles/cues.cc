#include "subtitles/cues.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/characters.h"

namespace parley::subtitles {
namespace {

using Words = std::span<const Word>;

// A longer pause ends a cue, so that no word shows long before it is said.
constexpr double kMaxPauseSeconds = 1;

// What a break is worth, in seconds of pause: after a sentence, after a clause, and next to a mark
// that belongs to its neighbour, as in French.
constexpr double kAfterSentence = 1;
constexpr double kAfterClause = 0.3;
constexpr double kAtLoneMark = -10;
// How many columns of imbalance between two lines a second of that worth makes up for.
constexpr double kColumnsForSecond = 16;

std::string Join(std::string_view label, Words words) {
  std::string line(label);
  for (const Word& word : words) {
    const bool spaced = !line.empty() && (!word.attached || &word == &words.front());
    absl::StrAppend(&line, spaced ? " " : "", word.text);
  }
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return line;
}

std::vector<UChar32> Characters(std::string_view utf8) {
  std::vector<UChar32> characters;
  for (size_t at = 0; at < utf8.size();) {
    const UChar32 c = NextCharacter(utf8, at);
    characters.push_back(c < 0 ? U'\uFFFD' : c);
  }
  return characters;
}

size_t Columns(std::string_view utf8) {
  size_t columns = 0;
  for (const UChar32 c : Characters(utf8)) {
    if (u_charType(c) == U_NON_SPACING_MARK) continue;
    const int width = u_getIntPropertyValue(c, UCHAR_EAST_ASIAN_WIDTH);
    columns += width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
  }
  return columns;
}

bool Opens(UChar32 c) { return (U_GET_GC_MASK(c) & (U_GC_PS_MASK | U_GC_PI_MASK)) != 0; }
bool Closes(UChar32 c) { return (U_GET_GC_MASK(c) & (U_GC_PE_MASK | U_GC_PF_MASK)) != 0; }
bool EndsClause(UChar32 c) { return u_hasBinaryProperty(c, UCHAR_TERMINAL_PUNCTUATION); }

// A title or an initial, as in "Mr. J. Smith".
bool IsAbbreviation(std::string_view word) {
  return word.size() <= 4 && word.ends_with('.') && absl::ascii_isupper(word.front()) &&
         word.find_first_of("aeiou") == std::string_view::npos;
}

// The worth of a break before this word, judged by punctuation alone.
double PunctuationBefore(Words words, size_t index) {
  std::vector<UChar32> before = Characters(words[index - 1].text);
  const auto trails = [](UChar32 c) { return Closes(c) || EndsClause(c); };
  if (std::ranges::all_of(before, Opens) ||
      std::ranges::all_of(Characters(words[index].text), trails)) {
    return kAtLoneMark;
  }
  while (before.size() > 1 && (Closes(before.back()) || before.back() == '"')) before.pop_back();
  if (!EndsClause(before.back()) || IsAbbreviation(words[index - 1].text)) return 0;
  return u_hasBinaryProperty(before.back(), UCHAR_S_TERM) ? kAfterSentence : kAfterClause;
}

// Wraps the words into one line, or two that are even or break at punctuation. Empty if they do not
// fit, though a single word always does.
std::vector<std::string> Wrap(std::string_view label, Words words) {
  const std::string whole = Join(label, words);
  const size_t length = Columns(whole);
  if (words.size() == 1 || length <= kMaxCueLineCharacters) return {whole};
  std::vector<std::string> best;
  if (length > 2 * kMaxCueLineCharacters + 1) return best;
  double best_score = std::numeric_limits<double>::lowest();
  for (size_t cut = 1; cut < words.size(); ++cut) {
    std::vector<std::string> lines = {Join(label, words.first(cut)), Join("", words.subspan(cut))};
    const size_t width = std::max(Columns(lines[0]), Columns(lines[1]));
    const double score = kColumnsForSecond * PunctuationBefore(words, cut) - width;
    if (width > kMaxCueLineCharacters || score <= best_score) continue;
    best_score = score;
    best = std::move(lines);
  }
  return best;
}

double PauseBefore(Words words, size_t index) { return words[index].start - words[index - 1].end; }

// Punctuation or a pause makes the best break, and failing that the middle.
size_t BestBreak(Words words) {
  size_t best = 1;
  double best_score = std::numeric_limits<double>::lowest();
  for (size_t cut = 1; cut < words.size(); ++cut) {
    const double off_middle = 2.0 * cut / words.size() - 1;
    const double score =
        PunctuationBefore(words, cut) + PauseBefore(words, cut) - 0.5 * off_middle * off_middle;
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

void Prolong(Cue& cue, double limit) {
  cue.end = std::max(cue.end, std::min(limit, cue.start + kMinCueSeconds));
}

std::vector<Cue> MakeCues(const Transcript& utterance, int channel) {
  const std::string label = channel == 0 ? "" : absl::StrCat("[", channel, "]");
  std::vector<Cue> cues;
  for (Words rest = utterance.words; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() &&
           (PauseBefore(rest, count) <= kMaxPauseSeconds || PunctuationBefore(rest, count) < 0)) {
      ++count;
    }
    AddCues(label, rest.first(count), cues);
    rest = rest.subspan(count);
  }
  for (size_t i = 0; i < cues.size(); ++i) {
    Cue& cue = cues[i];
    const double limit = i + 1 < cues.size() ? cues[i + 1].start : std::max(utterance.end, cue.end);
    cue.end = std::min({cue.end, limit, cue.start + kMaxCueSeconds});
    Prolong(cue, limit);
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

}  // namespace parley::subtitles

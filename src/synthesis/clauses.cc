#include "synthesis/clauses.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/characters.h"

namespace parley::synthesis {
namespace {

struct Punctuation {
  std::u32string_view characters;
  char mark;
  bool ends_sentence;
  bool needs_space;
};

// Voices were trained on eSpeak NG's clause types, in which the last two rows have no mark.
constexpr auto kPunctuation = std::to_array<Punctuation>({{U",،", ',', false, true},
                                                          {U";؛–—", ';', false, true},
                                                          {U":", ':', false, true},
                                                          {U".۔।॥", '.', true, true},
                                                          {U"?؟", '?', true, true},
                                                          {U"!", '!', true, true},
                                                          {U"，、；：", 0, false, false},
                                                          {U"。？！…", 0, true, false}});

// Abbreviations that a name or a number follows.
constexpr auto kTitles = std::to_array<std::string_view>(
    {"Capt", "Col", "Dr", "Dra",  "Fr",  "Gen", "Gov", "Hr", "Lt",  "Mlle", "Mme", "Mr", "Mrs",
     "Ms",   "Mt",  "Nr", "Prof", "Rev", "Sen", "Sgt", "Sr", "Sra", "St",   "cf",  "vs"});
constexpr auto kBeforeNumbers =
    std::to_array<std::string_view>({"Apr", "Aug", "Dec", "Feb", "Fig", "Jan", "No", "Nov", "Oct",
                                     "Sep", "Sept", "Vol", "approx", "ca", "no", "p", "pp"});

constexpr UChar32 kNone = -1;

UChar32 CharacterAt(std::string_view text, size_t at) {
  return at < text.size() ? NextCharacter(text, at) : kNone;
}

const Punctuation* FindPunctuation(UChar32 character) {
  const auto* found = std::ranges::find_if(kPunctuation, [&](const Punctuation& row) {
    return row.characters.find(static_cast<char32_t>(character)) != row.characters.npos;
  });
  return found == kPunctuation.end() ? nullptr : found;
}

bool IsCloser(UChar32 character) {
  const auto type = u_charType(character);
  return character == '"' || character == '\'' || type == U_END_PUNCTUATION ||
         type == U_FINAL_PUNCTUATION || type == U_INITIAL_PUNCTUATION;
}

// The offset of the first character from `at` that fails the test.
template <typename Test>
size_t Skip(std::string_view text, size_t at, Test test) {
  for (size_t next = at; next < text.size() && test(NextCharacter(text, next));) at = next;
  return at;
}

enum class Verdict { kGoesOn, kEnds, kUnknown };

// For a full stop between `before` and `after`, which starts with a space.
Verdict JudgeFullStop(std::string_view before, std::string_view after) {
  size_t start = before.size();
  while (start > 0 &&
         (absl::ascii_isalnum(before[start - 1]) || !absl::ascii_isascii(before[start - 1])))
    --start;
  const std::string_view word = before.substr(start);
  const size_t spaces = Skip(after, 0, u_isUWhiteSpace);
  const UChar32 next = CharacterAt(after, spaces);
  if (std::ranges::count(after.substr(0, spaces), '\n') > 1) return Verdict::kEnds;
  // An initial, or the end of "e.g." or "U.S.".
  const bool is_letter = word.size() == 1 && absl::ascii_isalpha(word[0]);
  const bool initial = is_letter && (before.substr(0, start).ends_with('.') ||
                                     (absl::ascii_isupper(word[0]) && word != "I"));
  if (initial || std::ranges::count(kTitles, word) > 0 || u_islower(next)) return Verdict::kGoesOn;
  if (std::ranges::count(kBeforeNumbers, word) == 0) return Verdict::kEnds;
  if (next == kNone) return Verdict::kUnknown;
  return u_isdigit(next) ? Verdict::kGoesOn : Verdict::kEnds;
}

// For punctuation that takes up [begin, end) of the text.
Verdict Judge(const Punctuation& kind, std::string_view text, size_t begin, size_t end,
              UChar32 previous) {
  if (!kind.needs_space) return Verdict::kEnds;
  if (end == text.size()) {
    // "3." may become "3.5", "1," "1,000" and "http:" an address, but "Well," can be said at once.
    const bool safe =
        u_isalpha(previous) && kind.mark != '.' && kind.mark != ':' && kind.mark != ';';
    return safe ? Verdict::kEnds : Verdict::kUnknown;
  }
  if (!u_isUWhiteSpace(CharacterAt(text, end))) return Verdict::kGoesOn;
  if (text.substr(begin, end - begin) != ".") return Verdict::kEnds;
  return JudgeFullStop(text.substr(0, begin), text.substr(end));
}

// A line that goes on in lower case was only wrapped.
Verdict JudgeLineBreak(std::string_view after) {
  const size_t spaces = Skip(after, 0, u_isUWhiteSpace);
  if (after.substr(0, spaces).find('\n') != after.npos) return Verdict::kEnds;
  if (spaces == after.size()) return Verdict::kUnknown;
  return u_islower(CharacterAt(after, spaces)) ? Verdict::kGoesOn : Verdict::kEnds;
}

}  // namespace

std::optional<Clause> FirstClause(std::string_view text, bool last) {
  // Bounds the look ahead over runs of spaces or punctuation.
  if (text.size() > 2 * kMaxClauseBytes) {
    text = text.substr(0, 2 * kMaxClauseBytes);
    last = true;
  }
  bool has_words = false;
  size_t last_space = 0;
  UChar32 previous = kNone;
  for (size_t at = 0; at < text.size();) {
    const size_t begin = at;
    const UChar32 character = NextCharacter(text, at);
    if (u_isUWhiteSpace(character)) last_space = begin;
    if (at > kMaxClauseBytes) return Clause{last_space > 0 ? last_space : begin};
    Clause clause{at, 0, true};
    Verdict verdict = Verdict::kGoesOn;
    if (const Punctuation* kind = has_words ? FindPunctuation(character) : nullptr) {
      const std::string_view near = text.substr(0, kMaxClauseBytes + 8);
      at = Skip(near, at, [](UChar32 c) { return FindPunctuation(c) != nullptr || IsCloser(c); });
      clause = {at, kind->mark, kind->ends_sentence};
      // The comma of "etc., and" is what counts.
      if (character == '.' && text[at - 1] == ',') clause = {at, ',', false};
      verdict = Judge(*kind, text, begin, at, previous);
    } else if (has_words && character == '\n') {
      verdict = JudgeLineBreak(text.substr(at));
    }
    if (verdict == Verdict::kUnknown && !last) return std::nullopt;
    if (verdict != Verdict::kGoesOn) return clause;
    has_words |= u_isalnum(character) != 0;
    previous = character;
  }
  if (!last || text.empty()) return std::nullopt;
  return Clause{text.size(), 0, true};
}

size_t SpeakableBytes(std::string_view text) {
  size_t bytes = 0;
  while (const auto clause = FirstClause(text.substr(bytes), false)) bytes += clause->bytes;
  return bytes;
}

}  // namespace parley::synthesis

#include "subtitles/breaks.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <string>

#include "base/characters.h"

namespace parley::subtitles {
namespace {

using Text = std::u32string_view;

// The lists have a space before and after each word.

// Abbreviations whose period ends no sentence, because they stand before a name or an example.
constexpr Text kLeadingAbbreviations =
    U" Adm Av Avda Capt Cmdr Col Cpl Dipl Dott Dr Dra Drs Dña Fr Ft Gen Gov Hon Hr Ing Lic Lt Mag"
    U" Maj Messrs Mgr Mlle Mme Mr Mrs Ms Mt Mx Pr Pres Prof Profa Rep Rev Sen Sgt Sig Sr Sra Srta"
    U" St Sta Ste bzw ca cf d.h dhr dott dr e.g i.e ing inż mevr mgr mr mrs p.ex prof sog u.a ul"
    U" vgl vs z.B вул им проф св ул ";
// Those that stand before a number, but may also end a sentence.
constexpr Text kNumberAbbreviations = U" Abs Art Fig No Nr Tel Vol approx art no nr pp vol ";
// Titles as a model without punctuation and capitals writes them.
constexpr Text kPlainTitles = U" dr mister mr mrs ms prof professor ";
constexpr Text kNameParticles = U" & al bin da de del della den der di dos du la le of van von ";
// A German date has a period after its day.
constexpr Text kGermanMonths =
    U" Januar Februar März April Mai Juni Juli August September Oktober November Dezember ";

bool IsIn(Text list, Text word) {
  for (size_t at = list.find(word); !word.empty() && at != Text::npos;
       at = list.find(word, at + 1)) {
    if (at > 0 && list[at - 1] == ' ' && list.substr(at + word.size()).starts_with(' '))
      return true;
  }
  return false;
}

std::u32string Characters(std::string_view utf8) {
  std::u32string characters;
  for (size_t at = 0; at < utf8.size();) {
    const UChar32 c = NextCharacter(utf8, at);
    characters.push_back(c < 0 ? U'\uFFFD' : c);
  }
  return characters;
}

bool Opens(UChar32 c) {
  return (U_GET_GC_MASK(c) & (U_GC_PS_MASK | U_GC_PI_MASK)) != 0 || c == U'¿' || c == U'¡';
}
bool Closes(UChar32 c) { return (U_GET_GC_MASK(c) & (U_GC_PE_MASK | U_GC_PF_MASK)) != 0; }
bool EndsClause(UChar32 c) { return u_hasBinaryProperty(c, UCHAR_TERMINAL_PUNCTUATION); }
bool IsCurrency(UChar32 c) { return u_charType(c) == U_CURRENCY_SYMBOL; }
bool IsLetter(UChar32 c) { return (U_GET_GC_MASK(c) & (U_GC_L_MASK | U_GC_M_MASK)) != 0; }
bool HasLowerCase(Text word) { return std::ranges::any_of(word, u_islower); }

// Without the quotes and brackets before it.
Text Unopened(Text word) {
  while (word.size() > 1 && !u_isalnum(word.front())) word.remove_prefix(1);
  return word;
}

// Whether a name may go on after this word.
bool IsOpenName(Text word) { return u_isupper(Unopened(word).front()) && IsLetter(word.back()); }

// Such as "J", "J.R.R" and "J.-P", or the "z" of "z. B.". An "I" more often ends a sentence.
bool IsInitials(Text stem) {
  if (stem.size() == 1) return u_hasBinaryProperty(stem[0], UCHAR_CASED) && stem != U"I";
  return stem.size() > 2 && u_isupper(stem.back()) && u_isupper(stem[0]) && stem[1] == '.';
}

// Whether the period between `stem` and `after` binds them.
bool IsAbbreviation(Text stem, Text after) {
  if (IsIn(kLeadingAbbreviations, stem) || IsInitials(stem)) return true;
  if (u_isdigit(after.front())) return IsIn(kNumberAbbreviations, stem);
  const bool ordinal = stem.size() <= 2 && std::ranges::all_of(stem, u_isdigit);
  const Text letters(after.begin(), std::ranges::find_if_not(after, IsLetter));
  return ordinal && (u_islower(after.front()) || IsIn(kGermanMonths, letters));
}

Bond BondBetween(Text before, Text after) {
  const auto trails = [](UChar32 c) { return Closes(c) || EndsClause(c) || c == '%'; };
  if (std::ranges::all_of(before, Opens) || std::ranges::all_of(after, trails)) return Bond::kFirm;
  const Text word = Unopened(before);
  if (word.size() > 1 && word.ends_with('.') &&
      IsAbbreviation(word.substr(0, word.size() - 1), after)) {
    return Bond::kFirm;
  }
  const bool counts =
      u_isdigit(before.back()) || (IsCurrency(before.back()) && u_isdigit(after[0]));
  // Some models write nothing but capitals.
  const bool name =
      IsOpenName(before) && u_isupper(after[0]) && (HasLowerCase(before) || HasLowerCase(after));
  return counts || name || IsIn(kPlainTitles, word) ? Bond::kLikely : Bond::kNone;
}

double PunctuationBetween(Text before, Text after) {
  while (before.size() > 1 && (Closes(before.back()) || before.back() == '"')) {
    before.remove_suffix(1);
  }
  if (!EndsClause(before.back())) return 0;
  // Before a small letter the sentence goes on, and a period is that of an abbreviation.
  if (u_islower(after.front())) return before.back() == '.' ? 0 : 0.5;
  return u_hasBinaryProperty(before.back(), UCHAR_S_TERM) ? 1 : 0.5;
}

}  // namespace

Break BreakBetween(std::string_view before, std::string_view after) {
  const std::u32string left = Characters(before);
  const std::u32string right = Characters(after);
  const Bond bond = BondBetween(left, right);
  return {bond, bond == Bond::kNone ? PunctuationBetween(left, right) : 0};
}

std::vector<Break> BreaksBefore(std::span<const Word> words) {
  std::vector<Break> breaks(words.size());
  size_t name = words.size();  // the last word that may begin a name, if only particles followed
  for (size_t i = 0; i < words.size(); ++i) {
    if (i > 0) breaks[i] = BreakBetween(words[i - 1].text, words[i].text);
    const std::u32string word = Characters(words[i].text);
    if (IsIn(kNameParticles, word)) continue;
    for (size_t at = name + 1; name + 1 < i && at <= i && u_isupper(word.front()); ++at) {
      breaks[at].bond = Bond::kLikely;
    }
    name = IsOpenName(word) ? i : words.size();
  }
  return breaks;
}

int Columns(std::string_view utf8) {
  int columns = 0;
  for (const UChar32 c : Characters(utf8)) {
    if (u_charType(c) == U_NON_SPACING_MARK) continue;
    const int width = u_getIntPropertyValue(c, UCHAR_EAST_ASIAN_WIDTH);
    columns += width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
  }
  return columns;
}

}  // namespace parley::subtitles

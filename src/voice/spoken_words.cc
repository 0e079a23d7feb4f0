#include "voice/spoken_words.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace parley::voice {
namespace {

constexpr std::string_view kMarkStarts = "[<(";
constexpr std::string_view kMarkEnds = "]>)";

// Without repeated letters. "Yes" and "okay" are missing, since they may answer a question. The
// first four are what English recognizers make of a hum.
constexpr auto kFillers = std::to_array<std::string_view>(
    {"a",   "the", "them", "him", "m",   "hm",  "mh", "mhm", "uh",  "um",
     "uhm", "huh", "hum",  "ah",  "aha", "oh",  "eh", "ehm", "erm", "ahem",
     "euh", "äh",  "ähm",  "ajá", "угу", "ага", "嗯", "うん"});

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// These look at the first character of a text, whose UTF-8 sorts as its code point does.
bool IsIn(std::string_view text, std::string_view first, std::string_view past) {
  return text >= first && text < past;
}
// The scripts of China and Japan, with their punctuation.
bool IsUnspaced(std::string_view text) {
  return IsIn(text, "\u3000", "\uA000") || IsIn(text, "\uFF00", "\uFF66");
}
bool IsLetter(std::string_view text) {
  const bool is_sign = IsIn(text, "\u2000", "\u3040") || IsIn(text, "\uFF00", "\uFF66");
  return absl::ascii_isalnum(text.front()) || (text >= "\u00C0" && !is_sign);
}

}  // namespace

int CountWords(std::string_view text) {
  int words = 0;
  bool in_word = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (!StartsCharacter(text.front())) continue;
    if (const size_t mark = kMarkStarts.find(text.front()); mark != std::string_view::npos) {
      const size_t end = text.find(kMarkEnds[mark]);
      if (end != std::string_view::npos) text.remove_prefix(end);
    }
    if (absl::ascii_isspace(text.front()) || IsUnspaced(text)) in_word = false;
    if (IsLetter(text) && !std::exchange(in_word, true)) ++words;
  }
  return words;
}

int CountWordsButFillers(std::string_view text) {
  int words = CountWords(text);
  for (const std::string_view piece : absl::StrSplit(text, absl::ByAnyChar(" .,!?"))) {
    const auto is_filler = [](std::string_view part) {
      std::string folded = absl::AsciiStrToLower(part);
      folded.erase(std::ranges::unique(folded).begin(), folded.end());
      return std::ranges::count(kFillers, folded) > 0;
    };
    const std::vector<std::string_view> parts = absl::StrSplit(piece, '-');
    if (std::ranges::all_of(parts, is_filler)) words -= CountWords(piece);
  }
  return std::max(words, 0);
}

std::string_view WholeWords(std::string_view text, size_t bytes) {
  if (bytes >= text.size()) return text;
  const auto is_boundary = [&] {
    const char byte = text[bytes];
    return absl::ascii_isspace(byte) || (StartsCharacter(byte) && IsUnspaced(text.substr(bytes)));
  };
  while (bytes > 0 && !is_boundary()) --bytes;
  return absl::StripTrailingAsciiWhitespace(text.substr(0, bytes));
}

void AppendUtterance(std::string_view utterance, std::string& turn) {
  if (CountWords(utterance) == 0) return;
  utterance = absl::StripAsciiWhitespace(utterance);
  if (!turn.empty() && !IsUnspaced(utterance)) turn += ' ';
  turn += utterance;
}

}  // namespace parley::voice

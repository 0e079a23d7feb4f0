#include "voice/spoken_words.h"

#include <utility>

#include "absl/strings/ascii.h"

namespace parley::voice {
namespace {

constexpr std::string_view kMarkStarts = "[<(";
constexpr std::string_view kMarkEnds = "]>)";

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

void AppendUtterance(std::string_view utterance, std::string& turn) {
  if (CountWords(utterance) == 0) return;
  utterance = absl::StripAsciiWhitespace(utterance);
  if (!turn.empty() && !IsUnspaced(utterance)) turn += ' ';
  turn += utterance;
}

}  // namespace parley::voice

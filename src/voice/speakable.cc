#include "voice/speakable.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace parley::voice {
namespace {

constexpr size_t kNone = std::string_view::npos;
// Of a tag or a link's target. A longer one is taken for text, so that speech never waits long.
constexpr size_t kMaxSkippedBytes = 300;

bool IsWordByte(char byte) { return absl::ascii_isalnum(byte) || (byte & 0x80) != 0; }

size_t CharacterBytes(std::string_view text) {
  size_t bytes = 1;
  while (bytes < text.size() && (text[bytes] & 0xC0) == 0x80) ++bytes;
  return bytes;
}

// UTF-8 sorts as its code points do.
bool IsEmoji(std::string_view character) {
  return (character >= "\u2600" && character < "\u27C0") ||
         (character >= "\u2B00" && character < "\u2C00") || character == "\uFE0F" ||
         (character >= "\U0001F000" && character < "\U0001FB00");
}

}  // namespace

std::string Speakable::Add(std::string_view text, bool last) {
  written_ += text;
  last_ = last;
  while (at_ < written_.size()) {
    const std::string_view rest = std::string_view(written_).substr(at_);
    const Taken taken = line_start_ ? TakeLineStart(rest) : TakeInLine(rest);
    if (!taken) break;
    at_ += *taken;
  }
  return std::exchange(speech_, {});
}

size_t Speakable::WrittenBytes(size_t spoken_bytes) const {
  spoken_bytes = std::min(spoken_bytes, written_ends_.size());
  if (last_ && spoken_bytes == written_ends_.size()) return written_.size();
  return spoken_bytes == 0 ? 0 : written_ends_[spoken_bytes - 1];
}

Speakable::Taken Speakable::TakeLineStart(std::string_view rest) {
  const size_t line_end = rest.find('\n');
  const std::string_view line = rest.substr(0, line_end);
  const bool whole = line_end != kNone || last_;
  const size_t whole_line = std::min(line.size() + 1, rest.size());
  const size_t text_start = line.find_first_not_of(" \t\r#>*_-+=|:`~");
  if (text_start == kNone && !whole) return std::nullopt;
  const std::string_view signs = line.substr(0, text_start);
  const std::string_view bare = absl::StripLeadingAsciiWhitespace(signs);
  const bool is_fence = bare.starts_with("```") || bare.starts_with("~~~");
  if (is_fence || in_code_ || text_start == kNone) {
    if (!whole) return std::nullopt;
    if (is_fence && !absl::StrContains(line.substr(signs.size()), "```")) in_code_ = !in_code_;
    return whole_line;
  }
  line_start_ = false;
  // A bullet or a heading's sign has a space after it, and the sign of a number has none.
  return signs.find_last_of(" \t>|") + 1;
}

Speakable::Taken Speakable::TakeInLine(std::string_view rest) {
  const char sign = rest.front();
  if (sign == '\n') {
    line_start_ = true;
    // A heading or an entry of a list ends as a sentence does.
    return Say(absl::ascii_isalnum(last_said_) ? ".\n" : "\n", 1);
  }
  if (sign == '`' || sign == '[' || sign == '\r') return 1;
  if (sign == '|') return Say(",", 1);
  if (sign == '*' || sign == '_' || sign == '~') return TakeEmphasis(rest);
  if (sign == ']' || sign == '<' || sign == '\\') {
    if (rest.size() < 2 && !last_) return std::nullopt;
    const char next = rest.size() < 2 ? ' ' : rest[1];
    if (sign == ']') return next == '(' ? SkipThrough(rest, ')') : 1;
    if (sign == '\\') return 1;
    if (absl::ascii_isalpha(next) || next == '/') return SkipThrough(rest, '>');
  }
  const std::string_view character = rest.substr(0, CharacterBytes(rest));
  return Say(IsEmoji(character) ? "" : character, character.size());
}

Speakable::Taken Speakable::TakeEmphasis(std::string_view rest) {
  const size_t count = std::min(rest.find_first_not_of(rest.front()), rest.size());
  if (count == rest.size()) return last_ ? Taken(count) : std::nullopt;
  const char before = at_ == 0 ? ' ' : written_[at_ - 1];
  const char after = rest[count];
  const bool between_words = IsWordByte(before) && IsWordByte(after);
  if (rest.front() == '_') return Say(between_words ? " " : "", count);
  // As in "2 * 3", "2*3" and "~5".
  const bool is_sign =
      (before == ' ' && after == ' ') ||
      (absl::ascii_isdigit(after) && (absl::ascii_isdigit(before) || rest.front() == '~'));
  return Say(count == 1 && is_sign ? rest.substr(0, 1) : "", count);
}

Speakable::Taken Speakable::SkipThrough(std::string_view rest, char end) {
  const std::string_view near = rest.substr(0, kMaxSkippedBytes);
  const size_t found = near.find_first_of(std::string{end, '\n'});
  if (found == kNone && near.size() < kMaxSkippedBytes && !last_) return std::nullopt;
  if (found == kNone || near[found] != end) return Say(end == '>' ? "<" : "", 1);
  return Say(end == '>' ? " " : "", found + 1);
}

size_t Speakable::Say(std::string_view speech, size_t taken) {
  speech_ += speech;
  written_ends_.insert(written_ends_.end(), speech.size(), at_ + taken);
  if (!speech.empty() && speech != " ") last_said_ = speech.back();
  return taken;
}

}  // namespace parley::voice

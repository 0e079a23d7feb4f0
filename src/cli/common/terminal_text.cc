#include "cli/common/terminal_text.h"

#include "absl/strings/str_format.h"
#include "base/characters.h"

namespace parley::cli {

std::string TerminalText(std::string_view text) {
  std::string safe;
  for (size_t at = 0; at < text.size();) {
    const size_t start = at;
    const UChar32 c = NextCharacter(text, at);
    const bool control = (c < ' ' && c != '\n' && c != '\t') || (c >= 0x7F && c <= 0x9F);
    const bool reorders = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    if (c < 0) {
      safe += "\uFFFD";
    } else if (!control && !reorders) {
      safe += text.substr(start, at - start);
    } else if (c != '\r') {
      absl::StrAppendFormat(&safe, "\\u%04x", c);
    }
  }
  return safe;
}

}  // namespace parley::cli

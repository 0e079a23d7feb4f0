#include "base/utf8.h"

#include "base/characters.h"

namespace parley {

bool IsUtf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    if (NextCharacter(text, at) < 0) return false;
  }
  return true;
}

void MoveCharacters(std::string& bytes, std::string& text) {
  auto end = std::ssize(bytes);  // signed, since the macro counts back past the start
  U8_TRUNCATE_IF_INCOMPLETE(bytes.data(), 0, end);
  const std::string_view complete(bytes.data(), end);
  for (size_t at = 0; at < complete.size();) {
    const size_t start = at;
    const bool valid = NextCharacter(complete, at) >= 0;
    text += valid ? complete.substr(start, at - start) : kReplacement;
  }
  bytes.erase(0, end);
}

}  // namespace parley

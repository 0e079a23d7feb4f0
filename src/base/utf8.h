#pragma once

#include <string>
#include <string_view>

namespace parley {

inline constexpr std::string_view kReplacement = "\xEF\xBF\xBD";  // U+FFFD

bool IsUtf8(std::string_view text);

// Moves all but an unfinished last character from `bytes` to `text`. What is not UTF-8 becomes
// kReplacement.
void MoveCharacters(std::string& bytes, std::string& text);

}  // namespace parley

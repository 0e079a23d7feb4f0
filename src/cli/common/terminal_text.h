#pragma once

#include <string>
#include <string_view>

namespace parley::cli {

// The text, unable to drive a terminal. Line feeds and tabs stay and carriage returns go. Other
// control characters, and those that reorder text, are spelled as in JSON, so JSON keeps its
// meaning. Bytes that are not UTF-8 become U+FFFD.
std::string TerminalText(std::string_view text);

}  // namespace parley::cli

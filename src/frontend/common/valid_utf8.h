#pragma once

#include <string>

#include "base/utf8.h"

namespace parley::frontend {

// The text, with U+FFFD for what is not UTF-8.
inline std::string ValidUtf8(std::string bytes) {
  std::string text;
  MoveCharacters(bytes, text);
  return bytes.empty() ? text : text.append(kReplacement);
}

}  // namespace parley::frontend

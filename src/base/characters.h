#pragma once

#include <unicode/utf8.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace parley {

// Decodes the code point at `at`, and moves `at` past it. Negative for invalid UTF-8.
inline UChar32 NextCharacter(std::string_view text, size_t& at) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  UChar32 character = 0;
  U8_NEXT(bytes, at, text.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's own
  return character;
}

}  // namespace parley

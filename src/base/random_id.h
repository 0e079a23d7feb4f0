#pragma once

#include <random>
#include <string>
#include <string_view>

namespace parley {

// The prefix and 24 characters that nobody can guess.
inline std::string RandomId(std::string_view prefix) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz234567";
  thread_local std::random_device source("/dev/urandom");
  std::string id(prefix);
  for (int draw = 0; draw < 4; ++draw) {
    unsigned bits = source();
    for (int i = 0; i < 6; ++i, bits /= kLetters.size()) id += kLetters[bits % kLetters.size()];
  }
  return id;
}

}  // namespace parley

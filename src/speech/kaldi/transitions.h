#pragma once

#include <cstdint>
#include <vector>

namespace parley::speech {

// A phone's place in a word, from word_boundary.int.
enum class PhoneRole : uint8_t { kUnknown, kNonWord, kBegin, kInternal, kEnd, kWholeWord };

struct Transition {
  int pdf = 0;
  int phone = 0;
  bool self_loop = false;
  bool leaves_phone = false;
  bool silence = false;
  PhoneRole role = PhoneRole::kUnknown;
};

// By Kaldi's transition id, which starts at 1.
using Transitions = std::vector<Transition>;

}  // namespace parley::speech

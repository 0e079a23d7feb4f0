// The transition model, and what it tells of the best path while an utterance is still open.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "speech/kaldi/search/trellis.h"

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

struct TimedWord {
  uint32_t id = 0;
  float first_frame = 0;
  float end_frame = 0;
  float confidence = 1;
};

// Graphs emit a word anywhere near its phones, so the nth word gets the times of the nth run of
// phones that forms a word. Without phone roles, a word lasts until the next one or a silence.
std::vector<TimedWord> WordsOnPath(std::span<const Link> path, const Transitions& transitions);

int TrailingSilenceFrames(std::span<const Link> path, const Transitions& transitions);
// For how many frames the path has been in its last phone.
int TrailingPhoneFrames(std::span<const Link> path, const Transitions& transitions);

// How much frames count towards the speaker's i-vector.
struct SilenceWeighting {
  float silence_weight = 1;
  int max_state_frames = 0;  // a longer stay in one state counts as silence; 0 for no limit

  bool active() const { return silence_weight != 1; }

  // Fills `weights` for the last frames of the path, of which there must be enough.
  void Weigh(std::span<const Link> path, const Transitions& transitions,
             std::span<float> weights) const;
};

}  // namespace parley::speech

#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "speech/vad/silero.h"

namespace parley::test {

// A voice detector that takes any sound for speech.
inline void DetectSound(std::span<const speech::VadInput> batch) {
  for (const speech::VadInput& input : batch) {
    for (std::span rest = input.samples; !rest.empty();) {
      const auto frame = rest.first(std::min<size_t>(rest.size(), speech::kFrameSamples));
      const bool sounds =
          std::ranges::any_of(frame, [](float sample) { return std::abs(sample) > 1e-3F; });
      input.probabilities->push_back(sounds ? 1 : 0);
      rest = rest.subspan(frame.size());
    }
  }
}

}  // namespace parley::test

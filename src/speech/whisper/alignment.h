#pragma once

#include <span>
#include <vector>

namespace parley::speech::whisper {

// The attention of the alignment heads, as [head][row][tick].
struct AttentionMap {
  std::span<float> weights;
  int heads = 0;
  int rows = 0;
  int ticks = 0;
};

// The tick at which each row from `first_row` on begins, on the best path through the first
// `audio_ticks` that never goes back. It changes the weights.
std::vector<int> Align(const AttentionMap& map, int first_row, int audio_ticks);

}  // namespace parley::speech::whisper

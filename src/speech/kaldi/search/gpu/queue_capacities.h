#pragma once

namespace parley::speech {

// What one stream may have in one frame on a GPU. Past either, that frame's beam narrows.
struct QueueCapacities {
  static constexpr int kMost = 1 << 22;

  int tokens = -1;  // below 1: four times max_active, from 4,096 to 131,072
  int ways = -1;    // emitting arcs within the beam, and side links; below 1: three times `tokens`
};

}  // namespace parley::speech

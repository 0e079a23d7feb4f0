#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "media/pcm.h"

namespace parley::synthesis {

// Voices are quiet, and a stream cannot be scaled to a peak that has yet to come. So the gain
// starts high, and glides down ahead of any sample that would clip.
class Amplifier {
 public:
  // From ±1 to the 16-bit range.
  void Apply(std::span<float> block) {
    float target = gain_;
    size_t glide = block.size();
    for (size_t i = 0; i < block.size(); ++i) {
      block[i] = std::isfinite(block[i]) ? std::clamp(block[i], -1.0F, 1.0F) : 0;
      if (std::abs(block[i]) * target <= kCeiling) continue;
      target = kCeiling / std::abs(block[i]);
      glide = std::min(glide, std::max(i, kShortestGlide));
    }
    for (size_t i = 0; i < block.size(); ++i) {
      const float gain = std::lerp(gain_, target, std::min(1.0F, static_cast<float>(i) / glide));
      block[i] = std::clamp(block[i] * gain, -kCeiling, kCeiling) * media::kFullScale;
    }
    gain_ = target;
  }

 private:
  static constexpr float kCeiling = 0.97F;
  static constexpr size_t kShortestGlide = 64;

  float gain_ = 2;
};

}  // namespace parley::synthesis

// Uncompressed samples.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace parley::media {

inline constexpr int kMaxChannels = 64;
inline constexpr float kFullScale = 32768;

// Little-endian. Floats lie within ±1.
enum class PcmEncoding { kU8, kS16, kS24, kS32, kF32, kF64, kMulaw, kAlaw };

struct PcmFormat {
  PcmEncoding encoding = PcmEncoding::kS16;
  int sample_rate = 0;
  int channels = 1;
};

size_t FrameBytes(const PcmFormat& format);

// Appends the mean of the channels of each whole frame, in the 16-bit range, times `gain`.
// Fails if one of them is not finite.
absl::Status AppendMono(const PcmFormat& format, std::string_view frames, float gain,
                        std::vector<float>& samples);

}  // namespace parley::media

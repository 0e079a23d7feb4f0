// Uncompressed samples.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "parley/pcm.h"

namespace parley::media {

inline constexpr int kMaxChannels = 64;
inline constexpr float kFullScale = 32768;

size_t FrameBytes(const PcmFormat& format);

// The name that users know, such as "pcm_s16le".
std::string_view EncodingName(PcmEncoding encoding);

// Appends each whole sample, in the 16-bit range, times `gain`. Fails if one is not finite.
absl::Status AppendSamples(PcmEncoding encoding, std::string_view bytes, float gain,
                           std::vector<float>& samples);

}  // namespace parley::media

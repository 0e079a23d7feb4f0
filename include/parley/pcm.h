// The layout of samples that have no header.
#pragma once

namespace parley {

// Little-endian. Floats lie within ±1.
enum class PcmEncoding { kU8, kS16, kS24, kS32, kF32, kF64, kMulaw, kAlaw };

struct PcmFormat {
  PcmEncoding encoding = PcmEncoding::kS16;
  int sample_rate = 0;
  int channels = 1;
};

}  // namespace parley

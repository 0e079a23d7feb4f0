#include "media/pcm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>

namespace parley::media {
namespace {

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

// The two companding laws of ITU-T G.711.
int FromMulaw(uint8_t code) {
  const int bits = ~code;
  const int size = ((((bits & 15) << 3) + 132) << ((bits >> 4) & 7)) - 132;
  return (bits & 128) != 0 ? -size : size;
}

int FromAlaw(uint8_t code) {
  const int bits = code ^ 0x55;
  const int segment = (bits >> 4) & 7;
  const int step = ((bits & 15) << 4) + 8;
  const int size = segment == 0 ? step : (step + 256) << (segment - 1);
  return (bits & 128) != 0 ? size : -size;
}

// Calls `use` with the width of a sample and a function that reads one.
template <typename Use>
auto WithReader(PcmEncoding encoding, Use use) {
  switch (encoding) {
    case PcmEncoding::kU8:
      return use(1, [](const char* p) { return (Load<uint8_t>(p) - 128) * 256; });
    case PcmEncoding::kS24:
      return use(3, [](const char* p) { return Load<int16_t>(p + 1) + Load<uint8_t>(p) / 256.0; });
    case PcmEncoding::kS32:
      return use(4, [](const char* p) { return Load<int32_t>(p) / 65536.0; });
    case PcmEncoding::kF32:
      return use(4, [](const char* p) { return Load<float>(p) * 32768; });
    case PcmEncoding::kF64:
      return use(8, [](const char* p) { return Load<double>(p) * 32768; });
    case PcmEncoding::kMulaw:
      return use(1, [](const char* p) { return FromMulaw(Load<uint8_t>(p)); });
    case PcmEncoding::kAlaw:
      return use(1, [](const char* p) { return FromAlaw(Load<uint8_t>(p)); });
    case PcmEncoding::kS16:
      break;
  }
  return use(2, [](const char* p) { return Load<int16_t>(p); });
}

}  // namespace

size_t FrameBytes(const PcmFormat& format) {
  return WithReader(format.encoding, [](size_t width, auto) { return width; }) * format.channels;
}

std::string_view EncodingName(PcmEncoding encoding) {
  constexpr std::array kNames = {"pcm_u8",    "pcm_s16le", "pcm_s24le", "pcm_s32le",
                                 "pcm_f32le", "pcm_f64le", "mulaw",     "alaw"};
  return kNames.at(static_cast<size_t>(encoding));
}

absl::Status AppendSamples(PcmEncoding encoding, std::string_view bytes, float gain,
                           std::vector<float>& samples) {
  const size_t count = bytes.size() / FrameBytes({encoding});
  samples.resize(samples.size() + count);
  const std::span<float> added = std::span(samples).last(count);
  WithReader(encoding, [&](size_t width, auto read) {
    for (size_t i = 0; i < count; ++i)
      added[i] = static_cast<float>(read(&bytes[i * width])) * gain;
  });
  const bool floats = encoding == PcmEncoding::kF32 || encoding == PcmEncoding::kF64;
  if (floats && !std::ranges::all_of(added, [](float sample) { return std::isfinite(sample); })) {
    return absl::InvalidArgumentError(
        "the audio has a sample that is NaN, infinite or huge; floats must lie within ±1, and "
        "integers need another encoding");
  }
  return absl::OkStatus();
}

}  // namespace parley::media

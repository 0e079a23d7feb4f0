// What AudioReader needs of a decoding library.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "media/byte_source.h"
#include "media/pcm_stream.h"

namespace parley::media {

inline constexpr int kMaxChannels = 64;
inline constexpr float kFullScale = 32768;

struct AudioFormat {
  int sample_rate = 0;
  int channels = 0;
};

class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual AudioFormat format() const = 0;

  // Replaces `samples` with the next few frames, interleaved and within ±1. None means the end.
  virtual absl::Status Decode(std::vector<float>& samples) = 0;

  // After the end: whether the file was cut short, or had parts that could not be decoded.
  virtual bool incomplete() const = 0;
};

// Refuses what lies beyond the limits of the rate and of the channels.
absl::Status CheckFormat(AudioFormat format);

// A decoder refers to its source.

// For uncompressed WAV in all its forms, through libsndfile. Null for anything else.
std::unique_ptr<Decoder> OpenWavDecoder(ByteSource& source);

// For samples without a header.
std::unique_ptr<Decoder> OpenRawDecoder(ByteSource& source, PcmFormat format);

// For all other formats.
absl::StatusOr<std::unique_ptr<Decoder>> OpenFfmpegDecoder(ByteSource& source);

}  // namespace parley::media

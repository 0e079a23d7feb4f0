// What AudioReader needs of a decoder.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "media/byte_source.h"
#include "media/pcm.h"

namespace parley::media {

struct AudioFormat {
  int sample_rate = 0;
  int channels = 0;
};

class AudioDecoder {
 public:
  virtual ~AudioDecoder() = default;

  virtual AudioFormat format() const = 0;

  // Replaces `samples` with the next few frames, interleaved and within ±1. Empty at the end.
  virtual absl::Status Decode(std::vector<float>& samples) = 0;

  // After the end: whether the file was cut short, or had parts that could not be decoded.
  virtual bool incomplete() const = 0;
};

// Refuses a sample rate or a channel count outside the limits.
absl::Status CheckFormat(AudioFormat format);

// The source must outlive its decoder.

// For uncompressed WAV in all its forms. Null for anything else.
std::unique_ptr<AudioDecoder> OpenWavDecoder(ByteSource& source);

// For samples without a header.
std::unique_ptr<AudioDecoder> OpenRawDecoder(ByteSource& source, PcmFormat format);

// For all other formats.
absl::StatusOr<std::unique_ptr<AudioDecoder>> OpenFfmpegDecoder(ByteSource& source);

}  // namespace parley::media

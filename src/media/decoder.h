// What AudioReader needs of a decoder.
#pragma once

#include <memory>
#include <optional>
#include <string>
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

  // When those samples are due, in seconds from the container's start, if it has timestamps.
  virtual std::optional<double> timestamp() const { return std::nullopt; }

  // After the end: whether the file was cut short, or had parts that could not be decoded.
  virtual bool incomplete() const = 0;
  // After the end: any other doubt about the audio.
  virtual std::optional<std::string> warning() const { return std::nullopt; }
};

// A file's sound tracks, which count from 1.
struct Tracks {
  int count = 0;
  int main = 0;  // the one that a player would take
};

struct DecoderOptions {
  int track = 0;  // 0 is the main one
  // What to convert the audio to. By default, the format with which it starts.
  std::optional<AudioFormat> format;
};

// Refuses a sample rate or a channel count outside the limits.
absl::Status CheckFormat(AudioFormat format);

// Refuses the number of a track that is not among `count`.
absl::Status CheckTrack(int track, int count);

// The source must outlive its decoder.

// For uncompressed WAV in all its forms. Null for anything else.
std::unique_ptr<AudioDecoder> OpenWavDecoder(ByteSource& source);

// For samples without a header.
std::unique_ptr<AudioDecoder> OpenRawDecoder(ByteSource& source, PcmFormat format);

// For all other formats. Sets `tracks` even if this track cannot be decoded.
absl::StatusOr<std::unique_ptr<AudioDecoder>> OpenFfmpegDecoder(ByteSource& source,
                                                                const DecoderOptions& options,
                                                                Tracks& tracks);

}  // namespace parley::media

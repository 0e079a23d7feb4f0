// Encodes mono sound piece by piece, through FFmpeg.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "media/pcm.h"

namespace parley::media {

// Appends samples of the 16-bit range as little-endian integers, rounded and clipped.
void AppendS16(std::span<const float> samples, std::string& bytes);
// Likewise as the nearest codes of kMulaw or kAlaw.
void AppendG711(PcmEncoding law, std::span<const float> samples, std::string& bytes);

struct OutputFormat {
  // Those that this FFmpeg can write.
  static std::vector<OutputFormat> All();
  // In either case.
  static absl::StatusOr<OutputFormat> Named(std::string_view name);

  std::string_view name;  // also the extension of its files
  std::string_view content_type;
  const char* muxer;
  const char* encoder;
  bool streams = true;  // if false, it needs Output::seek
};

// Not thread-safe.
class AudioWriter {
 public:
  // Every format can have this rate.
  static constexpr int kCommonRate = 24000;

  struct Output {
    std::function<absl::Status(std::string_view)> write;
    // Moves to that offset. Without it, headers give no length.
    std::function<bool(int64_t)> seek;
  };

  // `rate` if the format can have it, and otherwise kCommonRate.
  static int RateFor(const OutputFormat& format, int rate);

  // Writes the header.
  static absl::StatusOr<std::unique_ptr<AudioWriter>> Open(const OutputFormat& format, int rate,
                                                           Output output);

  virtual ~AudioWriter() = default;

  // Takes samples of the 16-bit range, and writes all that the codec can give so far.
  virtual absl::Status Write(std::span<const float> samples, bool last) = 0;
};

}  // namespace parley::media

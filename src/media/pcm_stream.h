#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace parley::media {

// Little-endian. Floats lie within ±1.
enum class PcmEncoding { kU8, kS16, kS24, kS32, kF32, kF64, kMulaw, kAlaw };

struct PcmFormat {
  PcmEncoding encoding = PcmEncoding::kS16;
  int sample_rate = 0;
  int channels = 1;
};

// Turns raw audio bytes, cut anywhere, into mono samples in the 16-bit range. A WAV header at the
// start sets the format instead of being heard, and so does one that follows a whole WAV file.
// It holds back less than one frame or header field. Not thread-safe.
class PcmStream {
 public:
  // Of each chunk of a WAV header that is skipped, such as its tags.
  static constexpr uint32_t kMaxHeaderChunkBytes = 16 << 20;

  explicit PcmStream(PcmFormat format) : format_(format) {}

  // Appends to `samples`. `last` says that no more bytes follow. After an error, the stream and
  // `samples` are as they were.
  absl::Status Decode(std::string_view bytes, bool last, std::vector<float>& samples);

  // The rate is fixed once there have been samples.
  const PcmFormat& format() const { return format_; }

  // The bytes of a frame that is not whole yet.
  size_t held_bytes() const { return held_.size(); }

 private:
  enum class Expect { kRiffOrSamples, kChunkHeader, kFormat, kSamples };
  static constexpr uint64_t kEndless = std::numeric_limits<uint64_t>::max();

  absl::Status Consume(std::string_view bytes, bool last, std::vector<float>& samples);
  // Moves bytes into held_, and says whether it now has `size` of them.
  bool Hold(std::string_view& bytes, size_t size);
  absl::Status ReadRiffOrSamples(std::string_view& bytes, bool last, std::vector<float>& samples);
  absl::Status ReadChunkHeader();
  absl::Status ReadFormat();
  absl::Status ReadSamples(std::string_view& bytes, std::vector<float>& samples);

  PcmFormat format_;
  Expect expect_ = Expect::kRiffOrSamples;
  std::string held_;
  uint64_t skip_ = 0;               // bytes to pass over before what is expected
  uint64_t chunk_left_ = kEndless;  // of the format or the samples
  int64_t riff_left_ = 0;           // of the WAV file after that chunk; at most 0 if unknown
  bool has_format_ = false;
  bool has_samples_ = false;
};

}  // namespace parley::media

#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "media/mixer.h"
#include "media/pcm.h"
#include "media/wav_header.h"

namespace parley::media {

// Turns raw audio bytes, cut anywhere, into mono samples in the 16-bit range. A WAV header at the
// start sets the format instead of being decoded as samples, and so does one that follows a whole
// WAV file. It holds back less than one frame or header field. Not thread-safe.
class PcmStream {
 public:
  explicit PcmStream(PcmFormat format) { SetFormat(format); }

  // Appends to `samples`. `last` says that no more bytes follow. After an error, the stream and
  // `samples` are as they were.
  absl::Status Decode(std::string_view bytes, bool last, std::vector<float>& samples);

  // The rate is fixed once there have been samples.
  const PcmFormat& format() const { return format_; }

  // The bytes of a frame that is not whole yet.
  size_t held_bytes() const { return held_.size(); }

 private:
  static constexpr uint64_t kEndless = std::numeric_limits<uint64_t>::max();

  absl::Status Consume(std::string_view bytes, bool last, std::vector<float>& samples);
  // Moves bytes into held_, and says whether it now has `size` of them.
  bool Hold(std::string_view& bytes, size_t size);
  // At the start and after a WAV file, there follows either another file or raw samples.
  absl::Status ReadSignature(std::string_view& bytes, bool last, std::vector<float>& samples);
  absl::Status ReadHeader(std::string_view& bytes);
  absl::Status ReadSamples(std::string_view& bytes, std::vector<float>& samples);
  absl::Status AppendMono(std::string_view frames, std::vector<float>& samples);
  void SetFormat(PcmFormat format);

  PcmFormat format_;
  Mixer mixer_;
  std::optional<WavHeaderParser> parser_;  // while a header is being read
  std::string held_;
  uint64_t data_left_ = 0;     // bytes of samples; 0 until a signature has been looked for
  uint64_t trailer_left_ = 0;  // bytes of the WAV file after its samples, such as tags
  bool has_samples_ = false;
};

}  // namespace parley::media

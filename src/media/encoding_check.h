#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "media/pcm.h"

namespace parley::media {

// Watches raw audio for signs that it is not what it was declared to be: an encoded file, or
// samples of another encoding. It holds no audio back, and stops once the declaration is borne
// out. A stream with a WAV header is not checked. Not thread-safe.
class EncodingCheck {
 public:
  explicit EncodingCheck(PcmFormat declared) : declared_(declared) {}

  // Takes the stream's next bytes, cut anywhere. `flush` asks for a verdict on what has come. An
  // error names the true encoding, and all later calls repeat it.
  absl::Status Add(std::string_view bytes, bool flush);

  // Set if the audio is full-scale noise. Compressed audio that lacks its header is, but so may
  // true samples be.
  std::optional<std::string> warning() const;

 private:
  void CheckHead();
  void CheckSamples();
  void Refuse(std::string_view finding, std::string_view remedy);

  const PcmFormat declared_;
  std::string window_;
  int windows_ = 0;         // the full ones before this
  int varied_windows_ = 0;  // those of them that were not near silence
  bool head_checked_ = false;
  bool done_ = false;
  std::optional<bool> all_noise_;
  absl::Status failure_;
};

}  // namespace parley::media

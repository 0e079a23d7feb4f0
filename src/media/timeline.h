#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace parley::media {

// Keeps decoded audio at its container's times, by saying where silence belongs. Audio is never
// dropped: if timestamps go back, it simply goes on. All times are seconds.
class Timeline {
 public:
  // A shorter gap is taken for jitter, until the gaps add up to this.
  static constexpr double kMinGap = 0.1;
  // Silence costs as much to transcribe as sound, but no bytes. So this limits each gap, and also
  // their sum, which may grow by a second for each kBytesPerSecond that have been read.
  static constexpr double kMaxGap = 3600;
  static constexpr double kBytesPerSecond = 1000;

  // The silence to put before audio with this timestamp, when `now` seconds have been given out.
  double GapBefore(double timestamp, double now, int64_t bytes_read);

  // The timestamps that follow count from `now`.
  void Restart(double now);

  // Tells of the first gap that was past the limits, and so was left out.
  const std::optional<std::string>& warning() const { return warning_; }

 private:
  double offset_ = 0;  // from a timestamp to its time in the audio
  double last_timestamp_ = 0;
  double filled_ = 0;
  std::optional<std::string> warning_;
};

}  // namespace parley::media

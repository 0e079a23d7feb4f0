#include "media/timeline.h"

#include <utility>

#include "absl/strings/str_format.h"

namespace parley::media {

double Timeline::GapBefore(double timestamp, double now, int64_t bytes_read) {
  // After a smaller step back the clock is trusted, so the overlap shortens the next gap.
  constexpr double kClockReset = 0.5;
  if (timestamp < std::exchange(last_timestamp_, timestamp) - kClockReset) {
    offset_ = now - timestamp;
  }
  const double gap = timestamp + offset_ - now;
  if (gap < kMinGap) return 0;
  if (gap <= kMaxGap && filled_ + gap <= kMaxGap + bytes_read / kBytesPerSecond) {
    filled_ += gap;
    return gap;
  }
  offset_ -= gap;
  if (!warning_) {
    warning_ = absl::StrFormat(
        "at %.2f s its timestamps skip %.2f s, which is past the limit on gaps; later times leave "
        "that out",
        now, gap);
  }
  return 0;
}

void Timeline::Restart(double now) {
  offset_ = now;
  last_timestamp_ = 0;
}

}  // namespace parley::media

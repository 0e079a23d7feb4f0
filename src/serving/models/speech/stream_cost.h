#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/clock.h"
#include "base/work_meter.h"

namespace parley::serving {

// The share of the workers' time that one live stream of a model takes while its caller talks.
//
// Pauses cost less than speech, so recent work gives only bounds: the work for each second of
// audio, and for each second of words. The calibrated cost holds while it lies between the two.
// Thread-safe.
class StreamCost {
 public:
  // `calibrated` is in seconds of work for each second of audio.
  StreamCost(double calibrated, int workers, const Clock& clock);

  // The model's live work must be posted with this meter.
  const std::shared_ptr<WorkMeter>& meter() const { return meter_; }
  // These seconds of live audio are done, and words covered `spoken` of the audio so far.
  void Count(double seconds, double spoken);

  double share() const { return share_; }

 private:
  const double calibrated_;
  const int workers_;
  const Clock& clock_;
  const std::shared_ptr<WorkMeter> meter_ = std::make_shared<WorkMeter>();
  std::atomic<double> share_;

  std::mutex mutex_;  // guards these sums, in which the past fades
  Clock::Time counted_;
  double work_ = 0;
  double audio_ = 0;
  double spoken_ = 0;
};

}  // namespace parley::serving

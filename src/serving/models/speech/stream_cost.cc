#include "serving/models/speech/stream_cost.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

namespace parley::serving {
namespace {

constexpr double kMemorySeconds = 20;
// The calibration weighs as much as this load. Far less makes small batches, whose cost says little
// about a full server's.
constexpr double kCalibrationLoad = 0.05;

}  // namespace

StreamCost::StreamCost(double calibrated, int workers, const Clock& clock)
    : calibrated_(calibrated),
      workers_(workers),
      clock_(clock),
      share_(calibrated / workers),
      counted_(clock.Now()) {}

void StreamCost::Count(double seconds, double spoken) {
  const std::lock_guard lock(mutex_);
  const Clock::Time now = clock_.Now();
  const std::chrono::duration<double> passed = now - std::exchange(counted_, now);
  const double kept = std::exp(-passed.count() / kMemorySeconds);
  work_ = kept * (work_ + meter_->Take());
  audio_ = kept * audio_ + seconds;
  spoken_ = std::min(kept * spoken_ + spoken, audio_);

  const double prior = kCalibrationLoad * kMemorySeconds * workers_;
  const auto cost_over = [&](double audio) {
    return calibrated_ * (work_ + prior) / (calibrated_ * audio + prior);
  };
  share_ = std::clamp(calibrated_, cost_over(audio_), cost_over(spoken_)) / workers_;
}

}  // namespace parley::serving

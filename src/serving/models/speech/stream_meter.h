#pragma once

#include <memory>
#include <utility>

#include "serving/meter.h"

namespace parley::serving {

// One audio stream's part in its model's SpeechReadings. Not thread-safe.
class StreamMeter {
 public:
  explicit StreamMeter(std::shared_ptr<Meter> meter) : meter_(std::move(meter)) {}
  StreamMeter(const StreamMeter&) = delete;
  StreamMeter& operator=(const StreamMeter&) = delete;
  ~StreamMeter() { SetLive(false); }

  void SetLive(bool live) {
    if (std::exchange(live_, live) == live) return;
    meter_->Update([&](Readings& all) { all.speech->live_streams += live ? 1 : -1; });
  }

  // The engine has heard a slice of a request, in which it closed some utterances. The request
  // arrived `waited` seconds ago.
  void AddSlice(double audio_seconds, uint64_t utterances, bool answers, double waited) {
    meter_->Update([&](Readings& all) {
      all.speech->audio_seconds += audio_seconds;
      if (!live_) return;
      all.speech->final_latency.Add(waited, utterances);
      if (answers) all.speech->lag.Add(waited);
    });
  }

 private:
  const std::shared_ptr<Meter> meter_;
  bool live_ = false;
};

}  // namespace parley::serving

// How models and their sequences take their Readings.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "serving/model.h"
#include "serving/readings.h"

namespace parley::serving {

// Thread-safe.
class Meter {
 public:
  explicit Meter(Readings readings = {}) : readings_(std::move(readings)) {}

  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(readings_);
  }

  Readings Read() const {
    const std::lock_guard lock(mutex_);
    return readings_;
  }

 private:
  mutable std::mutex mutex_;
  Readings readings_;  // guarded by mutex_
};

class MeteredModel : public Model {
 public:
  const std::shared_ptr<Meter>& meter() const { return meter_; }
  void Measure(Readings& readings) const final { readings = meter_->Read(); }

 protected:
  MeteredModel(ModelSpec spec, std::shared_ptr<Statistics> statistics,
               std::shared_ptr<Meter> meter = std::make_shared<Meter>())
      : Model(std::move(spec), std::move(statistics)), meter_(std::move(meter)) {}

 private:
  const std::shared_ptr<Meter> meter_;
};

template <typename Change>
void UpdateReadings(const Model& model, const Change& change) {
  if (const auto* metered = dynamic_cast<const MeteredModel*>(&model)) {
    metered->meter()->Update(change);
  }
}

}  // namespace parley::serving

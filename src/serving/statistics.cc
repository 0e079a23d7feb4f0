#include "serving/statistics.h"

namespace parley::serving {

void Statistics::AddRequest(bool succeeded, Clock::Duration queued, Clock::Duration running) {
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  totals_.last_request = now;
  if (!succeeded) {
    totals_.failure.Add(queued + running);
    return;
  }
  totals_.success.Add(queued + running);
  totals_.queue.Add(queued);
  totals_.compute.Add(running);
}

void Statistics::AddBatch(int size, Clock::Duration input, Clock::Duration infer) {
  const std::lock_guard lock(mutex_);
  Batches& batches = totals_.batches[size];
  batches.input.Add(input);
  batches.infer.Add(infer);
}

Statistics::Totals Statistics::Read() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace parley::serving

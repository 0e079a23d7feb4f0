#include "serving/statistics.h"

#include <algorithm>

namespace parley::serving {

void Statistics::Compute::Add(const Timing& timing) {
  input.Add(timing.input);
  infer.Add(timing.infer);
  output.Add(timing.output);
}

void Statistics::AddArrival(bool continues) {
  const std::lock_guard lock(mutex_);
  ++totals_.arrivals;
  totals_.jobs += continues ? 0 : 1;
}

void Statistics::AddRequest(const Response& last, Clock::Time arrived, Clock::Time answered) {
  const Timing timing = last.timing.value_or(Timing{.began = arrived, .infer = answered - arrived});
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  totals_.last_request = now;
  if (!last.status.ok()) {
    totals_.failure.Add(answered - arrived);
    ++totals_.failures_by_code[last.status.code()];
    return;
  }
  totals_.success.Add(answered - arrived);
  totals_.items += timing.items;
  totals_.queue.Add(timing.began - arrived);
  totals_.compute.Add(timing);
}

void Statistics::AddResponse(const absl::Status& status, bool empty, size_t index,
                             Clock::Duration took) {
  index = std::min(index, kMaxResponseRows - 1);
  const std::lock_guard lock(mutex_);
  if (index >= totals_.responses.size()) totals_.responses.resize(index + 1);
  if (index == 0 && status.ok()) {
    totals_.readings.first_response_ms.Add(std::chrono::duration<double, std::milli>(took).count());
  }
  Responses& row = totals_.responses[index];
  if (status.ok()) {
    (empty ? row.empty : row.success).Add(took);
  } else {
    (absl::IsCancelled(status) ? row.cancelled : row.failure).Add(took);
  }
}

void Statistics::AddBatch(const Timing& batch) {
  const std::lock_guard lock(mutex_);
  totals_.batches[batch.items].Add(batch);
}

Statistics::Totals Statistics::Read() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace parley::serving

#include "request_timer.h"

#include <iterator>
#include <utility>

namespace parley::client::internal {
namespace {

// Requests that end unseen would pile up. At this many, the older half is forgotten.
constexpr uint64_t kMaxOpenRequests = 1 << 17;

}  // namespace

void RequestTimer::Received(const InferResult& result, Clock::time_point arrival) {
  const Clock::time_point now = Clock::now();
  sums_.receive_time += now - arrival;
  sums_.total_time = now - start_;
  if (!std::exchange(answered_, true)) sums_.first_response_time = sums_.total_time;
  if (!result.final() || !result.outputs().empty()) ++sums_.responses;
  failed_ |= !result.ok();
}

Statistics RequestTimer::Total() const {
  Statistics total = failed_ ? Statistics() : sums_;
  ++(failed_ ? total.failed_requests : total.completed_requests);
  return total;
}

void StreamTimers::Sent(std::string id, const RequestTimer& timer, bool end_is_certain) {
  open_.emplace(std::move(id), Open{timer, ++sent_, end_is_certain});
  if (open_.size() < kMaxOpenRequests) return;
  for (auto entry = open_.begin(); entry != open_.end();) {
    const bool old = entry->second.serial + kMaxOpenRequests / 2 < sent_;
    entry = old ? open_.erase(entry) : std::next(entry);
  }
}

std::optional<Statistics> StreamTimers::Received(const std::string& id, const InferResult& result,
                                                 Clock::time_point arrival) {
  const auto found = open_.lower_bound(id);
  if (found == open_.end() || found->first != id) return std::nullopt;
  found->second.timer.Received(result, arrival);
  if (!result.final()) return std::nullopt;
  return open_.extract(found).mapped().timer.Total();
}

Statistics StreamTimers::End() {
  Statistics total;
  for (const auto& [id, open] : open_) total.failed_requests += open.end_is_certain ? 1 : 0;
  open_.clear();
  return total;
}

}  // namespace parley::client::internal

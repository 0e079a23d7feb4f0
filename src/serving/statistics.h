#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "serving/readings.h"
#include "serving/request.h"

namespace parley::serving {

// A model's totals since it was loaded. Thread-safe.
class Statistics {
 public:
  // A request's later responses all count in the last row.
  static constexpr size_t kMaxResponseRows = 100;

  struct Total {
    uint64_t count = 0;
    Clock::Duration time{0};

    void Add(Clock::Duration duration) {
      ++count;
      time += duration;
    }
  };

  struct Compute {
    Total input;
    Total infer;
    Total output;

    void Add(const Timing& timing);
  };

  // A response's time runs from the previous response, or from the request's arrival.
  struct Responses {
    Total success;
    Total empty;
    Total failure;
    Total cancelled;
  };

  struct Totals {
    std::chrono::system_clock::time_point last_request;
    Total success;  // from arrival to the final response
    Total failure;
    std::map<absl::StatusCode, uint64_t> failures_by_code;
    uint64_t arrivals = 0;
    uint64_t jobs = 0;   // the arrivals that did not continue a sequence
    uint64_t items = 0;  // items, queue and compute count only successful requests
    Total queue;
    Compute compute;
    std::map<int, Compute> batches;    // by size
    std::vector<Responses> responses;  // by index within their request
    Readings readings;
  };

  void AddArrival(bool continues);
  void AddRequest(const Response& last, Clock::Time arrived, Clock::Time answered);
  void AddResponse(const absl::Status& status, bool empty, size_t index, Clock::Duration took);
  void AddBatch(const Timing& batch);
  Totals Read() const;

  // Calls `change` on the model's Readings, under the lock.
  template <typename Change>
  void Update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(totals_.readings);
  }

 private:
  mutable std::mutex mutex_;
  Totals totals_;  // guarded by mutex_
};

}  // namespace parley::serving

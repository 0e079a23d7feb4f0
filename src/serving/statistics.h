#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>

#include "base/clock.h"

namespace parley::serving {

// A model's totals since it was loaded. Thread-safe.
class Statistics {
 public:
  struct Total {
    uint64_t count = 0;
    Clock::Duration time{0};

    void Add(Clock::Duration duration) {
      ++count;
      time += duration;
    }
  };

  struct Batches {
    Total input;  // preparing the network's input
    Total infer;
  };

  struct Totals {
    std::chrono::system_clock::time_point last_request;
    Total success;  // from arrival to the final response
    Total failure;
    Total queue;                     // of the successes: behind their sequence's earlier requests
    Total compute;                   // of the successes: the rest
    std::map<int, Batches> batches;  // by size
  };

  void AddRequest(bool succeeded, Clock::Duration queued, Clock::Duration running);
  void AddBatch(int size, Clock::Duration input, Clock::Duration infer);
  Totals Read() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;  // guarded by mutex_
};

}  // namespace parley::serving

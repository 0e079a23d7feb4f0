// The responses, statistics and releases that Triton expects for the requests that it hands over.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/status.h"
#include "base/clock.h"
#include "parley/device.h"
#include "serving/triton/infer.h"
#include "triton_backend/abi.h"

namespace parley::triton {

// The unreleased requests of one model instance. Thread-safe.
class InflightRequests {
 public:
  void Add();
  void Remove();
  void WaitUntilNone();

 private:
  std::mutex mutex_;
  std::condition_variable none_left_;
  size_t count_ = 0;  // guarded by mutex_
};

// The times that Triton's statistics want.
struct Times {
  Clock::Time start;
  Clock::Time compute_start;
  Clock::Time compute_end;
  Clock::Time end;
};

// One call of Execute. It is reported as a batch when the last of its requests ends. Thread-safe.
class Execution {
 public:
  Execution(Instance* instance, InflightRequests& inflight, Clock& clock, size_t requests)
      : instance_(instance), inflight_(inflight), clock_(clock), unfinished_(requests) {}

 private:
  friend class Exchange;

  // `times` is null for a request that does not count.
  void Finish(const Times* times) noexcept;

  Instance* const instance_;
  InflightRequests& inflight_;
  Clock& clock_;

  std::mutex mutex_;  // guards what follows
  size_t unfinished_;
  uint64_t counted_ = 0;
  Times times_;
};

// One request. Once taken, it gets exactly one final flag and then exactly one release, whichever
// calls fail. Thread-safe.
class Exchange {
 public:
  Exchange(std::shared_ptr<Execution> execution, Request* request, bool decoupled, DeviceId device)
      : execution_(std::move(execution)),
        request_(request),
        decoupled_(decoupled),
        device_(device) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // Takes over the request from Triton.
  void Take() noexcept;

  // Valid until the request ends.
  Request* request() const { return request_; }

  // For the statistics: Start ends the queue time, and StartComputing ends the input time.
  void Start() noexcept;
  void StartComputing() noexcept;

  bool IsCancelled() noexcept;

  // Returns whether this response ended the request. Later ones are dropped.
  bool Answer(const serving::InferResponse& response) noexcept;

  // Ends a request that only fills a gap, and leaves it out of the statistics.
  void Dismiss() noexcept;

 private:
  struct Discard {
    void operator()(Response* response) const;
  };
  using ResponsePtr = std::unique_ptr<Response, Discard>;

  // These need mutex_.
  absl::Status Build(const serving::InferResponse& from, ResponsePtr& built) const noexcept;
  void Report(bool success) noexcept;
  void SendFinal(ResponsePtr response, const absl::Status& status) const noexcept;
  void Release() noexcept;

  const std::shared_ptr<Execution> execution_;
  Request* const request_;
  const bool decoupled_;
  const DeviceId device_;  // see Scheduling::device

  std::mutex mutex_;  // guards what follows
  bool unreleased_ = false;
  absl::Status lost_response_;  // why one before the final response could not be sent
  Times times_;
};

}  // namespace parley::triton

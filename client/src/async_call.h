#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core.h"
#include "request_timer.h"

namespace parley::client::internal {

// Any number of ModelInfer calls with one callback. Thread-safe.
class AsyncCall final : public Operation, public std::enable_shared_from_this<AsyncCall> {
 public:
  using Done = std::function<void(std::vector<InferResult>)>;

  AsyncCall(std::shared_ptr<Core> core, std::shared_ptr<Strand> strand, Done done);

  void Start(const InferRequest* requests, size_t count, const CallOptions& options);
  void Abort(const Status& reason) override { Cancel(reason, std::nullopt); }
  // Cancels one request, or all of them.
  void Cancel(const Status& reason, std::optional<size_t> index);
  Status Wait();

 private:
  struct Item {
    std::string id;
    RequestTimer timer;
    Message request;
    // The following request of the same sequence, which starts when this one ends.
    std::optional<size_t> next;
    std::optional<InferResult> result;
    std::shared_ptr<UnaryCall> call;  // guarded by mutex_ once started
    Status reason;                    // guarded by mutex_
  };

  Status Prepare(const InferRequest& request, const CallOptions& options, Item& item);
  void Send(size_t index);
  void Receive(size_t index, Status status, const Message& reply);
  void Settle(Item& item, const InferResult& result, Clock::time_point arrival);
  void CountDown();
  void Deliver();

  const std::shared_ptr<Core> core_;
  const std::shared_ptr<Strand> strand_;
  Done done_;
  std::vector<Item> items_;
  size_t reserved_ = 0;
  std::atomic<size_t> unfinished_ = 1;  // the calls in flight, and Start

  std::mutex mutex_;
  std::condition_variable delivered_;
  std::optional<Status> outcome_;  // guarded by mutex_
};

}  // namespace parley::client::internal

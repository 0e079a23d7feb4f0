// The queue of a tensor model. A batch is chosen when a worker is free to run it, so batches
// grow with the load even when the config allows no delay.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/executor.h"
#include "serving/model.h"

namespace parley::serving {

// The server's limits on each model's queue. A request that finds it empty is always taken.
struct QueueLimits {
  // UNAVAILABLE unless `more` bytes may join a queue that has so many requests and bytes.
  absl::Status Check(std::string_view model, size_t requests, size_t bytes, size_t more) const;

  size_t max_requests = 4096;
  size_t max_bytes = size_t{1} << 30;
};

// A request in a queue or a batch.
struct BatchEntry {
  Inference request;
  std::shared_ptr<Carrier> carrier;
  Reply reply;
  int items = 1;
};

// Thread-safe. It must be owned by a shared_ptr, which its tasks share.
class DynamicBatcher final : public Carrier::Watcher,
                             public std::enable_shared_from_this<DynamicBatcher> {
 public:
  // Answers each entry before it returns. The entries have the same inputs, of the same shapes but
  // for the batch dimension.
  using RunBatch = std::function<void(std::span<BatchEntry>)>;

  DynamicBatcher(const ModelSpec& model, QueueLimits limits, RunBatch run, Executor& executor,
                 Clock& clock);

  // A refusal is given before this returns.
  void Submit(Request request, Reply reply);

 private:
  // A request's position in the queue. The least is served first.
  struct Place {
    uint64_t level = 0;
    bool late = false;
    uint64_t serial = 0;
    auto operator<=>(const Place&) const = default;
  };
  struct Waiting {
    BatchEntry entry;
    size_t bytes = 0;
    Clock::Time arrived;
    std::optional<Clock::Timer> timeout;
  };
  using Queue = std::map<Place, Waiting>;
  struct Choice {
    std::vector<Queue::iterator> batch;
    std::optional<Clock::Time> wait_until;  // set if the batch should still grow
  };

  void Work();
  void OnCarrierLost() override;
  void OnTimeout(Place place, Clock::Duration timeout);
  // Posts a task or sets the timer, as the queue calls for, and releases the lock.
  void Schedule(std::unique_lock<std::mutex> lock);
  const QueuePolicy& PolicyOf(uint64_t level) const;

  // These need mutex_.
  absl::Status CheckRoom(uint64_t level, size_t bytes);
  Choice Choose();
  BatchEntry Remove(Queue::iterator waiting);

  const std::string model_name_;
  const BatchingPolicy policy_;
  const bool has_batch_dimension_;
  const int max_items_;  // 0 if requests do not join
  const QueueLimits limits_;
  const RunBatch run_;
  Executor& executor_;
  Clock& clock_;

  std::mutex mutex_;  // guards what follows
  Queue queue_;
  std::map<uint64_t, size_t> waiting_by_level_;
  size_t bytes_ = 0;
  uint64_t serial_ = 0;
  int free_instances_;
  bool posted_ = false;  // a task has yet to choose its batch
  std::optional<Clock::Timer> delay_timer_;
};

}  // namespace parley::serving

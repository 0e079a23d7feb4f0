#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core.h"
#include "request_timer.h"

namespace parley::client::internal {

// A Stream from one start to its end. Thread-safe. Stream describes the methods.
//
// With an OnLoss it can outlive its call: when that is lost or ends, OnLoss runs as a callback, and
// the run goes on until somebody aborts it, even with OK. Until Redial, what is sent is dropped.
class StreamRun final : public Operation,
                        public StreamCall::Observer,
                        public std::enable_shared_from_this<StreamRun> {
 public:
  struct Outgoing {
    Message message;
    std::string id;
    RequestTimer timer;
    bool end_is_certain = true;
  };
  // kAccept is for callers that have a limit of their own.
  enum class WhenFull { kWait, kRefuse, kAccept };
  using OnLoss = std::function<void(const Status&)>;

  StreamRun(std::shared_ptr<Core> core, std::shared_ptr<Strand> strand,
            std::shared_ptr<const StreamOptions> options, std::shared_ptr<StreamCall> call,
            OnLoss on_loss);

  void Start();
  StatusOr<Outgoing> Encode(const InferRequest& request);
  Status Send(Outgoing outgoing, WhenFull when_full);
  std::optional<InferResult> Read(std::chrono::microseconds timeout);
  void CloseSend();
  Status Finish(std::chrono::microseconds timeout);
  // With CANCELLED or INTERNAL, it also drops the responses that wait.
  void Abort(const Status& reason) override;
  // Waits for the end, unless that would deadlock.
  void WaitForCallbacks();

  // Drops the call and its queued responses. Without an OnLoss, this equals Abort.
  void Disconnect(const Status& reason) override;
  // After OnLoss: goes on with a new call, which begins with these requests.
  Status Redial(const CallOptions& options, std::vector<Outgoing> requests);
  // Runs the task as a callback, unless the run has ended by then.
  void RunAfter(std::chrono::microseconds delay, Task task);

  const Core& core() const { return *core_; }
  std::optional<Status> end_status() const;
  bool InCallback() const { return strand_->IsCurrent(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // The queue accepts at least one message, however large.
  template <typename T>
  struct Queue {
    // NOLINTNEXTLINE(performance-unnecessary-value-param): a Message is moved
    void Push(T item, size_t size) {
      items.emplace_back(std::move(item), size);
      bytes += size;
    }
    T Pop() {
      std::pair<T, size_t> first = std::move(items.front());
      items.pop_front();
      bytes -= first.second;
      return std::move(first.first);
    }

    std::deque<std::pair<T, size_t>> items;
    size_t bytes = 0;
  };

  template <typename T>
  bool Full(const Queue<T>& queue) const {
    return !queue.items.empty() &&
           (queue.bytes >= max_bytes_ || queue.items.size() >= max_messages_);
  }

  void OnWritten() override;
  void OnRead(const Message& message) override;
  void OnEnd(const Status& status) override;

  // These two release the lock.
  void WriteNext(Lock& lock);
  InferResult TakeResponse(Lock& lock);

  Status Refusal() const;
  void Enqueue(Outgoing outgoing);
  void End(const Status& status);
  void Post(void (StreamRun::*step)());
  void DeliverResponse();
  void DeliverRoom();
  void DeliverLoss();
  void DeliverEnd();
  void RunUnlessEnded(const Task& callback);
  void Leave();

  const std::shared_ptr<Core> core_;
  const std::shared_ptr<Strand> strand_;
  const size_t max_bytes_;
  const size_t max_messages_;
  const std::chrono::microseconds send_timeout_;
  const bool pushes_responses_;
  const bool keeps_statistics_;
  std::shared_ptr<const StreamOptions> options_;  // for the strand alone; null after on_end
  OnLoss on_loss_;                                // the same
  const bool outlives_call_ = on_loss_ != nullptr;
  std::atomic<uint64_t> made_up_ids_ = 0;
  std::atomic<int> unfinished_ = 2;  // the transport's call, and the callbacks

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  std::shared_ptr<StreamCall> call_;  // null after the end, and while it is lost
  std::optional<Status> loss_;
  Queue<Message> unsent_;
  Queue<InferResult> unread_;
  StreamTimers timers_;
  bool writing_ = false;
  bool closing_ = false;
  bool reading_paused_ = false;
  bool wants_room_ = false;
  std::optional<Clock::time_point> last_read_;
  std::optional<Status> end_;
  bool end_reported_ = false;
  bool callbacks_done_ = false;
};

// What a Stream points to: its present run, and what is needed for another. Thread-safe.
class StreamState {
 public:
  StreamState(std::shared_ptr<Core> core, StreamOptions options, StreamRun::OnLoss on_loss);

  // Cancels the run before it, if there is one.
  Status Start();
  // Gives the last run; Start fails from now on.
  std::shared_ptr<StreamRun> Retire();
  std::shared_ptr<StreamRun> run() const;

 private:
  const std::shared_ptr<Core> core_;
  const std::shared_ptr<Strand> strand_ = core_->NewStrand();
  const std::shared_ptr<const StreamOptions> options_;
  const StreamRun::OnLoss on_loss_;
  mutable std::mutex mutex_;
  std::shared_ptr<StreamRun> run_;  // guarded by mutex_
  bool retired_ = false;            // guarded by mutex_
};

}  // namespace parley::client::internal

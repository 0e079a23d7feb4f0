#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "llm/call_scope.h"

namespace parley::llm {

// Runs the calls of one session in order, and holds its history. Thread-safe. Its calls keep it
// alive.
class CallQueue : public std::enable_shared_from_this<CallQueue> {
 public:
  // Gets the call's scope, and later calls Commit and Advance; or gets the reason why it won't run.
  using Start = absl::AnyInvocable<void(absl::StatusOr<Scope>) &&>;

  CallQueue(std::shared_ptr<const SessionConfig> config, History history);

  std::shared_ptr<CallControl> NewControl(bool interruptible);
  void Add(std::shared_ptr<CallControl> control, Start start);

  // Adopts the running call's history, unless it failed or was cancelled. Returns its final status.
  absl::Status Commit(CallScope& scope, absl::Status status);
  // Lets the next call run.
  void Advance();

  // Applies `action` to the running call and to each waiting one.
  void ForEachCall(void (CallControl::*action)());

  int step() const { return step_; }
  const SessionConfig& config() const { return *config_; }

 private:
  struct QueuedCall {
    std::shared_ptr<CallControl> control;
    Start start;
    CallScope::Time queued;
  };

  void Launch(QueuedCall call);
  void Withdraw(const CallControl& control);

  const std::shared_ptr<const SessionConfig> config_;
  History history_;  // used only by the running call
  std::atomic<int> step_;
  std::mutex mutex_;
  std::shared_ptr<CallControl> running_;  // guarded by mutex_
  std::deque<QueuedCall> waiting_;        // guarded by mutex_
};

}  // namespace parley::llm

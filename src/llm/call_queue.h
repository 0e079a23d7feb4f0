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
  // Gets the call's scope and later calls Settle and Advance; or gets the reason why it won't run.
  using Start = absl::AnyInvocable<void(absl::StatusOr<Scope>) &&>;

  CallQueue(std::shared_ptr<const Setting> setting, History history);

  std::shared_ptr<CallControl> NewControl(bool interruptible);
  void Add(std::shared_ptr<CallControl> control, Start start);

  // Keeps the running call's history, unless it failed or was cancelled. Returns its last status.
  absl::Status Settle(CallScope& scope, absl::Status status);
  // Lets the next call run.
  void Advance();

  // For the running call and each waiting one.
  void ForEachCall(void (CallControl::*action)());

  int step() const { return step_; }
  const Setting& setting() const { return *setting_; }

 private:
  struct Waiting {
    std::shared_ptr<CallControl> control;
    Start start;
    CallScope::Time made;
  };

  void Launch(Waiting call);
  void Withdraw(const CallControl& control);

  const std::shared_ptr<const Setting> setting_;
  History history_;  // used only by the running call
  std::atomic<int> step_;
  std::mutex mutex_;
  std::shared_ptr<CallControl> running_;  // guarded by mutex_
  std::deque<Waiting> waiting_;           // guarded by mutex_
};

}  // namespace parley::llm

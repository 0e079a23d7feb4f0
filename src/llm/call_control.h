// The state that a Call handle shares with the work behind it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/status.h"
#include "base/callbacks.h"

namespace parley::llm {

// Thread-safe.
class CallControl {
 public:
  // `withdraw` takes the call out of its queue, if it still waits there.
  CallControl(bool interruptible, std::function<void(const CallControl&)> withdraw)
      : interruptible_(interruptible), withdraw_(std::move(withdraw)) {}

  void Cancel() {
    *cancelled_ = true;
    Halt();
  }
  void CancelAndWithdraw() {
    Cancel();
    withdraw_(*this);
  }
  void Interrupt() {
    if (interruptible_) Halt();
  }
  // Stops the call's jobs, whether it was cancelled, was interrupted or has failed.
  void Halt() { *halted_ = true; }

  bool cancelled() const { return *cancelled_; }
  bool halted() const { return *halted_; }
  std::shared_ptr<const std::atomic<bool>> cancel_flag() const { return cancelled_; }
  std::shared_ptr<const std::atomic<bool>> halt_flag() const { return halted_; }

  void Finish(absl::Status status);
  absl::Status Wait();

 private:
  const bool interruptible_;
  const std::function<void(const CallControl&)> withdraw_;
  const std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);
  const std::shared_ptr<std::atomic<bool>> halted_ = std::make_shared<std::atomic<bool>>(false);
  std::mutex mutex_;
  std::condition_variable finished_;
  std::optional<absl::Status> status_;  // guarded by mutex_
};

}  // namespace parley::llm

// The state that a Call handle shares with the work behind it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace parley::llm {

// Runs a caller's code. An exception becomes an error that names `what`.
absl::Status RunCallback(std::string_view what, absl::FunctionRef<absl::Status()> callback);

// FAILED_PRECONDITION where waiting could deadlock: in a callback or on a worker thread.
absl::Status CheckMayWait();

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

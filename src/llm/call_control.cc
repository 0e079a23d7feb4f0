#include "llm/call_control.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/worker_pool.h"
#include "parley/engine.h"

namespace parley {
namespace llm {
namespace {

thread_local bool in_callback = false;

}  // namespace

absl::Status RunCallback(std::string_view what, absl::FunctionRef<absl::Status()> callback) {
  const bool was_in_callback = std::exchange(in_callback, true);
  absl::Status status;
  try {
    status = callback();
  } catch (const std::exception& exception) {
    status = absl::AbortedError(absl::StrCat(what, " threw an exception: ", exception.what()));
  } catch (...) {
    status = absl::AbortedError(absl::StrCat(what, " threw an exception"));
  }
  in_callback = was_in_callback;
  return status;
}

absl::Status CheckMayWait() {
  if (!in_callback && !WorkerPool::OnWorker()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "waiting in a callback or on a worker thread could deadlock; use the async form there");
}

void CallControl::Finish(absl::Status status) {
  {
    const std::scoped_lock lock(mutex_);
    status_ = std::move(status);
  }
  finished_.notify_all();
}

absl::Status CallControl::Wait() {
  std::unique_lock lock(mutex_);
  if (!status_) {
    if (absl::Status status = CheckMayWait(); !status.ok()) return status;
    finished_.wait(lock, [&] { return status_.has_value(); });
  }
  return *status_;
}

}  // namespace llm

void Call::Cancel() const {
  if (control_) control_->CancelAndWithdraw();
}

void Call::Interrupt() const {
  if (control_) control_->Interrupt();
}

absl::Status Call::Wait() const { return control_ ? control_->Wait() : absl::OkStatus(); }

}  // namespace parley

#include "llm/call_control.h"

#include <utility>

#include "parley/engine.h"

namespace parley {
namespace llm {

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

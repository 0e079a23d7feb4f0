#include "llm/call_queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"

namespace parley::llm {

CallQueue::CallQueue(std::shared_ptr<const SessionConfig> config, History history)
    : config_(std::move(config)), history_(std::move(history)), step_(history_.step()) {}

std::shared_ptr<CallControl> CallQueue::NewControl(bool interruptible) {
  return std::make_shared<CallControl>(interruptible,
                                       [weak = weak_from_this()](const CallControl& control) {
                                         if (const auto self = weak.lock()) self->Withdraw(control);
                                       });
}

void CallQueue::Add(std::shared_ptr<CallControl> control, Start start) {
  QueuedCall call{std::move(control), std::move(start), CallScope::Now()};
  std::unique_lock lock(mutex_);
  if (!running_) {
    running_ = call.control;
    lock.unlock();
    Launch(std::move(call));
  } else if (waiting_.size() < Session::kMaxWaitingCalls) {
    waiting_.push_back(std::move(call));
  } else {
    lock.unlock();
    std::move(call.start)(absl::ResourceExhaustedError(absl::StrCat(
        Session::kMaxWaitingCalls, " calls already wait in this session; let some finish first")));
  }
}

void CallQueue::Launch(QueuedCall call) {
  // The task may end the session, and with it this, before Post returns.
  Executor& executor = *config_->model->executor;
  executor.Post(WorkClass::kInteractive,
                [self = shared_from_this(), call = std::move(call)]() mutable {
                  if (call.control->cancelled()) {
                    std::move(call.start)(CallCancelled());
                    self->Advance();
                    return;
                  }
                  std::move(call.start)(std::make_shared<CallScope>(
                      CallScope{.config = self->config_,
                                .control = call.control,
                                .history = self->history_,
                                .ticket = self->config_->model->runtime->NewTicket(),
                                .queued = call.queued,
                                .started = CallScope::Now()}));
                });
}

absl::Status CallQueue::Commit(CallScope& scope, absl::Status status) {
  if (scope.control->cancelled()) return CallCancelled();
  if (status.ok()) {
    history_ = std::move(scope.history);
    step_ = history_.step();
  }
  return status;
}

void CallQueue::Advance() {
  std::unique_lock lock(mutex_);
  if (waiting_.empty()) {
    running_ = nullptr;
    return;
  }
  QueuedCall call = std::move(waiting_.front());
  waiting_.pop_front();
  running_ = call.control;
  lock.unlock();
  Launch(std::move(call));
}

void CallQueue::ForEachCall(void (CallControl::*action)()) {
  const std::scoped_lock lock(mutex_);
  if (running_) std::invoke(action, running_);
  for (const QueuedCall& call : waiting_) std::invoke(action, call.control);
}

void CallQueue::Withdraw(const CallControl& control) {
  std::unique_lock lock(mutex_);
  const auto call = std::ranges::find_if(
      waiting_, [&](const QueuedCall& w) { return w.control.get() == &control; });
  if (call == waiting_.end()) return;
  Start start = std::move(call->start);
  waiting_.erase(call);
  lock.unlock();
  config_->model->executor->Post(WorkClass::kInteractive, [start = std::move(start)]() mutable {
    std::move(start)(CallCancelled());
  });
}

}  // namespace parley::llm

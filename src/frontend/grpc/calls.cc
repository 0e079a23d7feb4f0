#include "frontend/grpc/calls.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace parley::frontend {

absl::Status CallHost::Add(std::shared_ptr<Call> call) {
  const std::lock_guard lock(mutex_);
  const Call* const key = call.get();
  calls_.emplace(key, std::move(call));
  if (calls_.size() <= max_calls_) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the server is full: ", max_calls_,
                                             " calls are open (--max-calls); try again later"));
}

void CallHost::Remove(const Call* call) {
  std::unique_lock lock(mutex_);
  const auto removed = calls_.extract(call);
  if (calls_.empty()) emptied_.notify_all();
  lock.unlock();
}

void CallHost::WaitUntilNoCalls(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  emptied_.wait_for(lock, limit, [this] { return calls_.empty(); });
}

void CallHost::StopReading() {
  std::unique_lock lock(mutex_);
  const auto calls = calls_;
  lock.unlock();
  for (const auto& [key, call] : calls) call->StopReading();
}

void CallHost::Submit(serving::ModelHandle model, serving::InferRequest request,
                      serving::InferReply reply) const {
  if (model == nullptr) {
    reply({.status = std::move(request.defect)});
  } else {
    serving::Infer(service_.dispatcher, std::move(model), std::move(request), std::move(reply));
  }
}

}  // namespace parley::frontend

#include "frontend/common/caller.h"

#include "absl/strings/str_cat.h"
#include "base/memory_budget.h"

namespace parley::frontend {

template <typename Request, typename Response>
absl::AnyInvocable<void(Response)> Caller::Track(Request& request, size_t bytes,
                                                 absl::AnyInvocable<void(Response)> reply) {
  request.carrier = carrier_;
  request.owner = owner_;
  if (request.id.empty()) request.id = id_;
  bytes += id_.size();
  ++unanswered_;
  unanswered_bytes_ += bytes;
  return [self = shared_from_this(), bytes,
          reply = std::make_shared<decltype(reply)>(std::move(reply))](Response response) {
    auto deliver = [self = self.get(), bytes, reply, response = std::move(response)]() mutable {
      const bool final = response.final;
      if (final) {
        --self->unanswered_;
        self->unanswered_bytes_ -= bytes;
      }
      (*reply)(std::move(response));
      if (final) self->OnAnswered();
    };
    self->Post([self = self.get(), deliver = std::move(deliver)]() mutable {
      self->paused_ ? self->deferred_.push_back(std::move(deliver)) : deliver();
    });
  };
}

void Caller::DeliverDeferred() {
  while (!paused_ && !deferred_.empty()) {
    Transport::Task deliver = std::move(deferred_.front());
    deferred_.pop_front();
    std::move(deliver)();
  }
}

void Caller::Lose() {
  service().sequences.Lose(*carrier_);
  deferred_.clear();  // their replies may own this caller
}

void Caller::Submit(serving::ModelHandle model, serving::Request request, serving::Reply reply) {
  reply = Track(request, request.bytes, std::move(reply));
  service().dispatcher.Submit(std::move(model), std::move(request), std::move(reply));
}

void Caller::Infer(serving::ModelHandle model, serving::InferRequest request,
                   serving::InferReply reply) {
  reply = Track(request, request.ByteSize(), std::move(reply));
  serving::Infer(service().dispatcher, std::move(model), std::move(request), std::move(reply));
}

absl::StatusOr<serving::ModelHandle> Caller::Route(std::string_view name, std::string_view version,
                                                   const serving::InferRequest& request) const {
  return service().dispatcher.Route(name, version, owner_, request.client, request.continued());
}

void Caller::Post(Transport::Task task) {
  transport_->Post([self = shared_from_this(), task = std::move(task)]() mutable {
    if (!self->gone()) self->Guard(std::move(task));
  });
}

bool Caller::backlogged() const {
  const serving::SequenceLimits& limits = service().sequences.limits();
  return unanswered_ >= limits.max_queued_requests ||
         unanswered_bytes_ + carrier_->unsent_bytes() >=
             MemoryBudget::Shared().QueueBytes(limits.max_queued_bytes);
}

absl::Status IdleError(const ConnectionLimits& limits) {
  return absl::DeadlineExceededError(absl::StrCat(
      "the connection was idle for ", std::chrono::duration<double>(limits.idle).count(),
      " s (--socket-idle-secs); connect again"));
}

}  // namespace parley::frontend

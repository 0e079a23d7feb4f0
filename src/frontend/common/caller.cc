#include "frontend/common/caller.h"

#include "absl/strings/str_cat.h"
#include "base/memory_budget.h"

namespace parley::frontend {

void Caller::Submit(serving::ModelHandle model, serving::Request request, serving::Reply reply) {
  request.carrier = carrier_;
  request.owner = owner_;
  if (request.id.empty()) request.id = id_;
  const size_t bytes = request.ByteSize();
  ++unanswered_;
  unanswered_bytes_ += bytes;
  service().dispatcher.Submit(
      std::move(model), std::move(request),
      [self = shared_from_this(), bytes,
       reply = std::make_shared<serving::Reply>(std::move(reply))](serving::Response response) {
        self->Post([self = self.get(), bytes, reply, response = std::move(response)]() mutable {
          const bool final = response.final;
          if (final) {
            --self->unanswered_;
            self->unanswered_bytes_ -= bytes;
          }
          (*reply)(std::move(response));
          if (final) self->OnAnswered();
        });
      });
}

absl::StatusOr<serving::ModelHandle> Caller::Route(std::string_view name, std::string_view version,
                                                   serving::Request& request) const {
  request.owner = owner_;
  return service().dispatcher.Route(name, version, request);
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

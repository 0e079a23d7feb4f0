#include "triton_backend/dispatcher.h"

#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "triton_backend/read_request.h"

namespace parley::triton {

using Batcher = Scheduling::Batcher;
using serving::Catch;

struct Dispatcher::HostRequest {
  HostRequest(std::shared_ptr<Execution> execution, Request* from, const Scheduling& scheduling)
      : exchange(std::move(execution), from, scheduling.decoupled, scheduling.device),
        request{.carrier = carrier, .unary = !scheduling.decoupled} {}

  Exchange exchange;
  // Triton cancels requests, not calls, so each has a carrier of its own.
  const std::shared_ptr<serving::Carrier> carrier = std::make_shared<serving::Carrier>();
  serving::InferRequest request;
  std::optional<LaneKey> lane;  // a whole recording has none
};

Dispatcher::Dispatcher(serving::ModelHandle model, Scheduling scheduling, int max_streams,
                       Clock& clock, Executor& executor)
    : model_(std::move(model)),
      scheduling_(std::move(scheduling)),
      table_(std::make_shared<serving::SequenceTable>(
          serving::SequenceLimits{.max_sequences = max_streams}, clock)),
      clock_(clock),
      executor_(executor) {}

void Dispatcher::AddInstance() {
  const std::lock_guard lock(mutex_);
  ++instances_;
}

void Dispatcher::RemoveInstance() {
  const std::lock_guard lock(mutex_);
  --instances_;
}

void Dispatcher::Execute(Instance* instance, InflightRequests& inflight,
                         std::span<Request* const> requests) {
  const auto execution = std::make_shared<Execution>(instance, inflight, clock_, requests.size());
  RequestList arrived;
  for (Request* request : requests) {
    arrived.push_back(std::make_shared<HostRequest>(execution, request, scheduling_));
  }

  RequestList due;
  for (size_t slot = 0; !arrived.empty(); ++slot) {
    const RequestPtr hosted = arrived.front();
    hosted->exchange.Take();
    const absl::Status admitted = Catch([&] { return Admit(arrived, instance, slot, due); });
    if (!admitted.ok()) hosted->exchange.Answer({.status = admitted});
    if (!arrived.empty() && arrived.front() == hosted) arrived.pop_front();
  }
  Run(due);
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return waiting_ < kMaxWaiting; });
}

absl::Status Dispatcher::Admit(RequestList& arrived, const void* instance, size_t slot,
                               RequestList& due) {
  HostRequest& hosted = *arrived.front();
  serving::InferRequest& request = hosted.request;
  PARLEY_RETURN_IF_ERROR(ReadSequence(hosted.exchange.request(), request));
  PARLEY_ASSIGN_OR_RETURN(const bool filler,
                          IsFiller(hosted.exchange.request(), request, scheduling_));
  if (filler) {
    hosted.exchange.Dismiss();
    return absl::OkStatus();
  }
  if (!serving::IsSet(request.sequence_id)) {
    due.splice(due.end(), arrived, arrived.begin());
    return absl::OkStatus();
  }
  if (scheduling_.batcher == Batcher::kDirect) {
    request.owner = absl::StrCat(absl::Hex(instance), " ", slot);
  }
  hosted.lane = {request.owner, request.sequence_id};

  const std::lock_guard lock(mutex_);
  if (scheduling_.batcher == Batcher::kNone && instances_ > 1) {
    return absl::InvalidArgumentError(
        "the model has several instances and no sequence_batching, so a sequence would lose its "
        "order; add sequence_batching to its config.pbtxt, or give it one KIND_CPU instance");
  }
  KeepTicking();
  Lane& lane = lanes_[*hosted.lane];
  RequestList& queue =
      scheduling_.batcher == Batcher::kOldest && request.start ? lane.held_starts : lane.waiting;
  queue.splice(queue.end(), arrived, arrived.begin());
  ++waiting_;
  lane.quiet_since = clock_.Now();
  Advance(lane, due);
  return absl::OkStatus();
}

void Dispatcher::Advance(Lane& lane, RequestList& due) {
  if (lane.running) return;
  const bool may_start =
      !lane.open || clock_.Now() - lane.quiet_since >= kRestartDelay + scheduling_.queue_delay;
  RequestList& queue = lane.waiting.empty() && may_start ? lane.held_starts : lane.waiting;
  if (queue.empty()) return;
  lane.running = true;
  lane.open = scheduling_.batcher == Batcher::kOldest && !queue.front()->request.end;
  due.splice(due.end(), queue, queue.begin());
  if (waiting_-- == kMaxWaiting) has_room_.notify_all();
}

// All are read before any is submitted, so that they reach the engine together and share batches.
void Dispatcher::Run(const RequestList& due) noexcept {
  for (const RequestPtr& hosted : due) {
    hosted->exchange.Start();
    hosted->request.defect = Catch([&] {
      if (hosted->exchange.IsCancelled()) table_->Lose(*hosted->carrier);
      {
        const std::lock_guard lock(mutex_);
        KeepTicking();
        running_.insert(hosted);
      }
      return ReadContents(hosted->exchange.request(), scheduling_, hosted->request);
    });
  }
  for (const RequestPtr& hosted : due) {
    hosted->exchange.StartComputing();
    const absl::Status submitted = Catch([&] {
      serving::Infer(*table_, model_, std::move(hosted->request),
                     [self = shared_from_this(), hosted](const serving::InferResponse& response) {
                       self->OnResponse(hosted, response);
                     });
      return absl::OkStatus();
    });
    if (!submitted.ok()) OnResponse(hosted, {.status = submitted});
  }
}

// On another stack, since a long lane of refused requests would otherwise recurse.
void Dispatcher::RunLater(RequestList due) {
  if (due.empty()) return;
  const absl::Status posted = Catch([&] {
    executor_.Post(WorkClass::kLiveAudio, [self = shared_from_this(), due] { self->Run(due); });
    return absl::OkStatus();
  });
  if (!posted.ok()) Run(due);
}

void Dispatcher::OnResponse(const RequestPtr& hosted,
                            const serving::InferResponse& response) noexcept {
  if (!hosted->exchange.Answer(response)) return;
  RequestList due;
  {
    const std::lock_guard lock(mutex_);
    running_.erase(hosted);
    if (!hosted->lane) return;
    const auto found = lanes_.find(*hosted->lane);
    Lane& lane = found->second;
    lane.running = false;
    lane.quiet_since = clock_.Now();
    Advance(lane, due);
    if (IsSpent(lane)) lanes_.erase(found);
  }
  RunLater(std::move(due));
}

bool Dispatcher::IsSpent(const Lane& lane) const {
  if (lane.running || !lane.held_starts.empty()) return false;
  return !lane.open || clock_.Now() - lane.quiet_since >= *model_->spec().idle_limit;
}

void Dispatcher::KeepTicking() {
  if (ticking_) return;
  clock_.RunAt(clock_.Now() + kTick, [dispatcher = weak_from_this()] {
    const auto self = dispatcher.lock();
    if (self == nullptr) return;
    // Only memory can run out here, and the next request sets the timer again.
    Catch([&] {
      self->OnTick();
      return absl::OkStatus();
    }).IgnoreError();
  });
  ticking_ = true;
}

void Dispatcher::OnTick() {
  RequestList due;
  std::vector<RequestPtr> running;
  {
    const std::lock_guard lock(mutex_);
    ticking_ = false;
    if (!running_.empty() || !lanes_.empty()) KeepTicking();
    running.assign(running_.begin(), running_.end());
    for (auto& [key, lane] : lanes_) Advance(lane, due);
    absl::erase_if(lanes_, [this](const auto& row) { return IsSpent(row.second); });
  }
  RunLater(std::move(due));
  for (const RequestPtr& hosted : running) {
    if (hosted->exchange.IsCancelled()) table_->Lose(*hosted->carrier);
  }
}

}  // namespace parley::triton

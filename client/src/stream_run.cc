#include "stream_run.h"

#include <utility>

#include "codec.h"

namespace parley::client::internal {
namespace {

// A proxy that has lost its server resets the stream, which gRPC reports as one of the last three.
bool MayBeLoss(const Status& end) {
  const StatusCode code = end.code();
  return end.ok() || code == StatusCode::kUnavailable || code == StatusCode::kCancelled ||
         code == StatusCode::kInternal || code == StatusCode::kUnknown;
}

}  // namespace

StreamRun::StreamRun(std::shared_ptr<Core> core, std::shared_ptr<Strand> strand,
                     std::shared_ptr<const StreamOptions> options, std::shared_ptr<StreamCall> call,
                     OnLoss on_loss)
    : core_(std::move(core)),
      strand_(std::move(strand)),
      max_bytes_(options->max_queued_bytes),
      max_messages_(options->max_queued_messages),
      send_timeout_(Bounded(options->send_timeout)),
      pushes_responses_(options->on_response != nullptr),
      keeps_statistics_(options->statistics),
      options_(std::move(options)),
      on_loss_(std::move(on_loss)),
      call_(std::move(call)) {}

void StreamRun::Start() {
  const std::shared_ptr<StreamCall> call = call_;
  core_->Add(shared_from_this());
  call->Start(shared_from_this());
}

StatusOr<StreamRun::Outgoing> StreamRun::Encode(const InferRequest& request) {
  Outgoing outgoing;
  outgoing.id = request.id;
  if (keeps_statistics_ && request.id.empty()) {
    outgoing.id.append(kGeneratedIdPrefix).append(std::to_string(++made_up_ids_));
  }
  StatusOr<Message> message = EncodeStreamRequest(request, outgoing.id);
  if (!message.ok()) return message.status();
  outgoing.message = *std::move(message);
  outgoing.end_is_certain = request.empty_final_response;
  outgoing.timer.Encoded();
  return outgoing;
}

Status StreamRun::Refusal() const {
  if (end_ && !end_->ok()) return *end_;
  if (!end_ && !closing_) return {};
  return {StatusCode::kFailedPrecondition, "the stream is closed; start another"};
}

Status StreamRun::Send(Outgoing outgoing, WhenFull when_full) {
  Lock lock(mutex_);
  // While a callback waits, responses pile up, and then the server would stop reading.
  if (when_full == WhenFull::kWait && Full(unsent_) && !InCallback()) {
    changed_.wait_for(lock, send_timeout_, [this] { return end_ || closing_ || !Full(unsent_); });
  }
  if (Status refusal = Refusal(); !refusal.ok()) return refusal;
  if (when_full != WhenFull::kAccept && Full(unsent_)) {
    wants_room_ = true;
    return {StatusCode::kResourceExhausted,
            reading_paused_ ? "the stream's queues are full; take its responses, then send again"
                            : "the stream's send queue is full; send again later, or raise "
                              "max_queued_bytes and max_queued_messages"};
  }
  if (loss_) return {};
  Enqueue(std::move(outgoing));
  WriteNext(lock);
  return {};
}

void StreamRun::Enqueue(Outgoing outgoing) {
  if (keeps_statistics_) {
    timers_.Sent(std::move(outgoing.id), outgoing.timer, outgoing.end_is_certain);
  }
  const size_t size = SizeOf(outgoing.message);
  unsent_.Push(std::move(outgoing.message), size);
}

void StreamRun::WriteNext(Lock& lock) {
  if (writing_ || !call_ || (unsent_.items.empty() && !closing_)) return lock.unlock();
  writing_ = true;  // for good, after CloseSend
  const std::shared_ptr<StreamCall> call = call_;
  if (unsent_.items.empty()) {
    lock.unlock();
    return call->CloseSend();
  }
  const bool was_full = Full(unsent_);
  const Message message = unsent_.Pop();
  if (was_full && !Full(unsent_)) {
    changed_.notify_all();
    if (std::exchange(wants_room_, false)) Post(&StreamRun::DeliverRoom);
  }
  lock.unlock();
  call->Write(message);
}

void StreamRun::OnWritten() {
  Lock lock(mutex_);
  writing_ = false;
  WriteNext(lock);
}

void StreamRun::CloseSend() {
  Lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  WriteNext(lock);
}

void StreamRun::OnRead(const Message& message) {
  const Clock::time_point arrival = Clock::now();
  const StatusOr<StreamResponse> response = DecodeStreamResponse(message);
  if (!response.ok()) return Abort(response.status());
  Lock lock(mutex_);
  if (end_ || loss_) return;
  if (const auto total = timers_.Received(response->wire_id, response->result, arrival)) {
    core_->Record(*total);
  }
  unread_.Push(response->result, SizeOf(message));
  if (pushes_responses_) {
    Post(&StreamRun::DeliverResponse);
  } else {
    changed_.notify_all();
  }
  reading_paused_ = Full(unread_);
  if (reading_paused_) return;
  const std::shared_ptr<StreamCall> call = call_;
  lock.unlock();
  call->Read();
}

InferResult StreamRun::TakeResponse(Lock& lock) {
  const InferResult result = unread_.Pop();
  const bool resume = reading_paused_ && !Full(unread_);
  if (resume) reading_paused_ = false;
  const std::shared_ptr<StreamCall> call = resume ? call_ : nullptr;
  lock.unlock();
  if (call) call->Read();
  return result;
}

std::optional<InferResult> StreamRun::Read(std::chrono::microseconds timeout) {
  if (pushes_responses_) return std::nullopt;
  Lock lock(mutex_);
  const auto ready = [this] { return end_ || !unread_.items.empty(); };
  if (timeout.count() == 0) timeout = std::chrono::microseconds::max();
  const bool in_time = changed_.wait_for(lock, Bounded(timeout), ready);
  last_read_ = Clock::now();
  if (!in_time) return InferResult({StatusCode::kDeadlineExceeded, "no response has come yet"});
  if (unread_.items.empty()) return std::nullopt;
  return TakeResponse(lock);
}

Status StreamRun::Finish(std::chrono::microseconds timeout) {
  CloseSend();
  if (timeout.count() == 0) timeout = std::chrono::microseconds::max();
  const Clock::time_point deadline = Clock::now() + Bounded(timeout);
  const Waiting waiting(strand_.get());
  Lock lock(mutex_);
  if (waiting.would_deadlock()) {
    return end_.value_or(Status(
        StatusCode::kFailedPrecondition,
        "the stream cannot finish before this callback returns; it is closed, and on_end follows"));
  }
  while (!end_ && Clock::now() < deadline) {
    Clock::time_point wake = deadline;
    if (reading_paused_ && !pushes_responses_) {
      if (!last_read_ || Clock::now() >= *last_read_ + send_timeout_) {
        return {StatusCode::kFailedPrecondition,
                "the stream's queue of responses is full; Read them, then call Finish again"};
      }
      wake = std::min(wake, *last_read_ + send_timeout_);
    }
    changed_.wait_until(lock, wake);
  }
  if (!end_) {
    lock.unlock();
    Abort({StatusCode::kDeadlineExceeded, "the server did not finish the stream in time"});
    lock.lock();
  }
  changed_.wait(lock, [this] { return callbacks_done_; });
  return *end_;
}

void StreamRun::WaitForCallbacks() {
  const Waiting waiting(strand_.get());
  Lock lock(mutex_);
  if (!waiting.would_deadlock()) changed_.wait(lock, [this] { return callbacks_done_; });
}

void StreamRun::Abort(const Status& reason) {
  // Freeing a request may run the user's code, so it happens after the lock is released.
  Queue<Message> unsent;
  Lock lock(mutex_);
  std::swap(unsent, unsent_);
  const bool threw = reason.code() == StatusCode::kInternal;
  if (threw || reason.code() == StatusCode::kCancelled) {
    // A stream whose responses are lost has not ended well, whatever the server said.
    if (end_ && end_->ok() && !end_reported_ && (threw || !unread_.items.empty())) end_ = reason;
    unread_ = {};
  }
  const std::shared_ptr<StreamCall> call = std::move(call_);
  End(reason);
  lock.unlock();
  if (call) call->Cancel();
}

void StreamRun::Disconnect(const Status& reason) {
  if (!outlives_call_) return Abort(reason);
  Lock lock(mutex_);
  if (end_) return;
  unread_ = {};
  loss_ = reason;
  const std::shared_ptr<StreamCall> call = std::move(call_);
  lock.unlock();
  if (call) call->Cancel();  // OnEnd follows
}

Status StreamRun::Redial(const CallOptions& options, std::vector<Outgoing> requests) {
  const StatusOr<std::shared_ptr<StreamCall>> call = core_->NewStreamCall(options);
  if (!call.ok()) return call.status();
  Lock lock(mutex_);
  if (end_) return *end_;
  for (Outgoing& request : requests) Enqueue(std::move(request));
  call_ = *call;
  loss_.reset();
  reading_paused_ = false;
  writing_ = true;  // nothing may be written before the start
  ++unfinished_;
  lock.unlock();
  (*call)->Start(shared_from_this());
  OnWritten();
  return {};
}

void StreamRun::RunAfter(std::chrono::microseconds delay, Task task) {
  core_->RunAfter(delay, [weak = weak_from_this(), task = std::move(task)] {
    if (const auto self = weak.lock())
      self->strand_->Post([self, task] { self->RunUnlessEnded(task); });
  });
}

void StreamRun::OnEnd(const Status& status) {
  {
    Queue<Message> unsent;
    const std::scoped_lock lock(mutex_);
    std::swap(unsent, unsent_);
    call_ = nullptr;
    if (outlives_call_ && !end_ && (loss_ || MayBeLoss(status))) {
      if (!loss_) loss_ = status;
      core_->Record(timers_.End());
      Post(&StreamRun::DeliverLoss);
    } else {
      End(status);
    }
  }
  Leave();
}

void StreamRun::End(const Status& status) {
  if (end_) return;
  end_ = status;
  core_->Record(timers_.End());
  Post(&StreamRun::DeliverEnd);
  changed_.notify_all();
}

std::optional<Status> StreamRun::end_status() const {
  const std::scoped_lock lock(mutex_);
  return end_;
}

void StreamRun::Post(void (StreamRun::*step)()) {
  strand_->Post([self = shared_from_this(), step] { (*self.*step)(); });
}

void StreamRun::DeliverResponse() {
  Lock lock(mutex_);
  if (unread_.items.empty()) return;
  const InferResult result = TakeResponse(lock);
  const Status thrown = core_->RunCallback([&] { options_->on_response(result); });
  if (!thrown.ok()) Abort(thrown);
}

void StreamRun::DeliverRoom() {
  if (options_->on_room) RunUnlessEnded(options_->on_room);
}

void StreamRun::DeliverLoss() {
  Lock lock(mutex_);
  const Status loss = loss_.value_or(Status());
  lock.unlock();
  RunUnlessEnded([&] { on_loss_(loss); });
}

void StreamRun::RunUnlessEnded(const Task& callback) {
  if (end_status()) return;
  const Status thrown = core_->RunCallback(callback);
  if (!thrown.ok()) Abort(thrown);
}

void StreamRun::DeliverEnd() {
  Lock lock(mutex_);
  end_reported_ = true;
  const Status status = *end_;
  lock.unlock();
  Status thrown;
  if (options_->on_end) thrown = core_->RunCallback([&] { options_->on_end(status); });
  options_ = nullptr;
  on_loss_ = nullptr;
  lock.lock();
  if (status.ok()) end_ = thrown;
  callbacks_done_ = true;
  changed_.notify_all();
  lock.unlock();
  Leave();
}

void StreamRun::Leave() {
  if (--unfinished_ == 0) core_->Remove(shared_from_this());
}

}  // namespace parley::client::internal

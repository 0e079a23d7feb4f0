#include "async_call.h"

#include <map>
#include <tuple>
#include <utility>

#include "affinity.h"
#include "codec.h"

namespace parley::client {
namespace internal {

AsyncCall::AsyncCall(std::shared_ptr<Core> core, std::shared_ptr<Strand> strand, Done done)
    : core_(std::move(core)), strand_(std::move(strand)), done_(std::move(done)) {}

void AsyncCall::Start(const InferRequest* requests, size_t count, const CallOptions& options) {
  const Status room = core_->Reserve(count);
  if (room.ok()) reserved_ = count;
  items_.resize(count);
  std::vector<size_t> first;
  std::map<std::pair<std::string_view, SequenceId>, size_t> latest;
  for (size_t i = 0; i < count; ++i) {
    Item& item = items_[i];
    if (const Status status = room.ok() ? Prepare(requests[i], options, item) : room;
        !status.ok()) {
      Settle(item, FailedResult(status, requests[i].id), Clock::now());
      continue;
    }
    ++unfinished_;
    if (InSequence(requests[i])) {
      const auto [entry, is_new] =
          latest.try_emplace({requests[i].model, requests[i].sequence_id}, i);
      if (!is_new) {
        items_[std::exchange(entry->second, i)].next = i;
        continue;
      }
    }
    first.push_back(i);
  }
  core_->Add(shared_from_this());
  for (const size_t index : first) Send(index);
  CountDown();
}

Status AsyncCall::Prepare(const InferRequest& request, const CallOptions& options, Item& item) {
  item.id = request.id;
  item.timer = {};
  StatusOr<Message> encoded = EncodeRequest(request);
  if (!encoded.ok()) return encoded.status();
  item.timer.Encoded();
  auto call = core_->NewUnaryCall(PathOf("ModelInfer"), WithAffinity(*core_, options, request),
                                  request.timeout);
  if (!call.ok()) return call.status();
  item.request = *std::move(encoded);
  item.call = *std::move(call);
  return {};
}

void AsyncCall::Send(size_t index) {
  Item& item = items_[index];
  const std::shared_ptr<UnaryCall> call = item.call;
  call->Start(std::exchange(item.request, {}),
              [self = shared_from_this(), index](const Status& status, const Message& reply) {
                self->Receive(index, status, reply);
              });
}

void AsyncCall::Receive(size_t index, Status status, const Message& reply) {
  const Clock::time_point arrival = Clock::now();
  Item& item = items_[index];
  std::unique_lock lock(mutex_);
  const std::shared_ptr<UnaryCall> ended = std::move(item.call);
  if (!status.ok() && !item.reason.ok()) status = item.reason;
  lock.unlock();
  if (item.next) Send(*item.next);
  Settle(item, status.ok() ? DecodeResponse(reply, item.id) : FailedResult(status, item.id),
         arrival);
  CountDown();
}

void AsyncCall::Settle(Item& item, const InferResult& result, Clock::time_point arrival) {
  item.result = result;
  item.timer.Received(result, arrival);
  core_->Record(item.timer.Total());
}

void AsyncCall::CountDown() {
  if (--unfinished_ == 0) strand_->Post([self = shared_from_this()] { self->Deliver(); });
}

void AsyncCall::Deliver() {
  std::vector<InferResult> results;
  results.reserve(items_.size());
  for (Item& item : items_) results.push_back(*std::exchange(item.result, std::nullopt));
  core_->Release(reserved_);
  Status outcome;
  if (done_) outcome = core_->RunCallback([&] { done_(std::move(results)); });
  done_ = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    outcome_ = std::move(outcome);
  }
  delivered_.notify_all();
  core_->Remove(shared_from_this());
}

void AsyncCall::Cancel(const Status& reason, std::optional<size_t> index) {
  const size_t first = index.value_or(0);
  if (first >= items_.size()) return;
  // From the end, so that no request of a sequence starts because the one before it was cancelled.
  for (size_t i = index ? first + 1 : items_.size(); i-- > first;) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<UnaryCall> call = items_[i].call;
    if (items_[i].reason.ok()) items_[i].reason = reason;
    lock.unlock();
    if (call) call->Cancel();
  }
}

Status AsyncCall::Wait() {
  const Waiting waiting(strand_.get());
  std::unique_lock lock(mutex_);
  if (!outcome_ && waiting.would_deadlock()) {
    return {StatusCode::kFailedPrecondition,
            "the call cannot finish before this callback returns; do not wait for it here"};
  }
  delivered_.wait(lock, [this] { return outcome_.has_value(); });
  return *outcome_;
}

}  // namespace internal

// Each holds the call, since its callback may drop this handle meanwhile.
void Call::Cancel() const {
  const std::shared_ptr<internal::AsyncCall> call = call_;
  if (call) call->Cancel({StatusCode::kCancelled, "the call was cancelled"}, std::nullopt);
}

void Call::Cancel(size_t index) const {
  const std::shared_ptr<internal::AsyncCall> call = call_;
  if (call) call->Cancel({StatusCode::kCancelled, "the request was cancelled"}, index);
}

Status Call::Wait() const {
  const std::shared_ptr<internal::AsyncCall> call = call_;
  return call ? call->Wait() : Status();
}

}  // namespace parley::client

// ModelStreamInfer: any number of requests, of any models and sequences, on one call.
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/memory_budget.h"
#include "frontend/grpc/calls.h"
#include "frontend/grpc/metadata.h"
#include "frontend/grpc/responses.h"

namespace parley::frontend {
namespace {

// The call stops reading while too much is unanswered or unsent, and HTTP/2's flow control then
// holds back only this client. All of the call's requests count against the limits of one
// sequence's queue, so a client that streams never finds a queue full.
//
// The responses of models that are not decoupled leave in the order of their requests.
class StreamCall final : public Call, public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(Rpc& rpc, CallHost& host, Owner owner, bool errors_end_stream)
      : Call(rpc), host_(host), owner_(std::move(owner)), errors_end_stream_(errors_end_stream) {}

  void Start(const absl::Status& admitted) {
    std::unique_lock lock(mutex_);
    if (!admitted.ok()) ending_ = admitted;
    if (!owner_.ok()) ending_ = owner_.status();
    started_ = true;
    Advance(std::move(lock));
  }

  void StopReading() override {
    std::unique_lock lock(mutex_);
    if (!ending_) ending_ = absl::UnavailableError("the server is shutting down");
    Advance(std::move(lock));
  }

 private:
  struct Ticket {
    size_t bytes = 0;
    std::optional<uint64_t> turn;  // for a response that keeps its order
  };
  struct Outgoing {
    grpc::ByteBuffer buffer;
    absl::Status fatal;  // ends the call instead
  };

  void OnReadDone(bool ok) override {
    if (ok) Submit();
    std::unique_lock lock(mutex_);
    reading_ = false;
    if (!ok && !ending_) ending_ = absl::OkStatus();
    Advance(std::move(lock));
  }

  void Submit() {
    const auto identify = [this] {
      if (!client_) client_ = ClientOf(context(), serving::ClientId::NewNumber());
      return *client_;
    };
    Echo echo;
    serving::InferRequest request = DecodeRequest(incoming_, host_.service(), *owner_, identify,
                                                  host_.max_request_bytes(), echo);
    request.carrier = carrier_;
    Ticket ticket{.bytes = request.ByteSize() + echo.id.size()};
    {
      const std::lock_guard lock(mutex_);
      if (ending_) return;
      ++unanswered_;
      held_bytes_ += ticket.bytes;
      if (echo.model == nullptr || !echo.model->spec().decoupled) ticket.turn = turns_given_++;
    }
    serving::ModelHandle model = echo.model;
    host_.Submit(std::move(model), std::move(request),
                 [self = shared_from_this(), echo = std::move(echo),
                  ticket](serving::InferResponse response) {
                   self->OnResponse(echo, ticket, std::move(response));
                 });
  }

  void OnResponse(const Echo& echo, const Ticket& ticket, serving::InferResponse response) {
    const bool final = response.final;
    const bool flag_only = response.status.ok() && final && response.outputs.empty();
    Outgoing outgoing;
    if (errors_end_stream_ && !response.status.ok()) {
      outgoing.fatal = response.status;
    } else if (!flag_only || echo.empty_final || ticket.turn) {
      outgoing.buffer = EncodeStreamResponse(echo, std::move(response));
    }

    std::unique_lock lock(mutex_);
    const bool was_muted = muted_;
    held_bytes_ += outgoing.buffer.Length();
    if (ticket.turn) {
      early_.emplace(*ticket.turn, std::move(outgoing));
      for (; !early_.empty() && early_.begin()->first == turns_taken_; ++turns_taken_) {
        Send(early_.begin()->second);
        early_.erase(early_.begin());
      }
    } else {
      Send(outgoing);
    }
    if (muted_ && !was_muted) {
      lock.unlock();
      host_.sequences().Lose(*carrier_);
      lock.lock();
    }
    if (final) {
      --unanswered_;
      held_bytes_ -= ticket.bytes;
    }
    Advance(std::move(lock));
  }

  // Needs the lock.
  void Send(Outgoing& outgoing) {
    if (muted_) return;
    if (outgoing.buffer.Valid()) {
      carrier_->set_unsent_bytes(carrier_->unsent_bytes() + outgoing.buffer.Length());
      unsent_.emplace_back().Swap(&outgoing.buffer);
    }
    if (outgoing.fatal.ok()) return;
    muted_ = true;
    ending_ = outgoing.fatal;
  }

  void OnWriteDone(bool ok) override {
    if (!ok) OnCancel();
    std::unique_lock lock(mutex_);
    writing_ = false;
    held_bytes_ -= outgoing_bytes_;
    outgoing_.Clear();
    Advance(std::move(lock));
  }

  void OnCancel() override {
    {
      const std::lock_guard lock(mutex_);
      muted_ = true;
      ending_ = CallCancelled();
      unsent_.clear();
    }
    host_.sequences().Lose(*carrier_);
    Advance(std::unique_lock(mutex_));
  }

  void OnDone() override { host_.Remove(this); }

  // Starts whatever can start. gRPC is called without the lock, as it may write to the socket there
  // and then; one thread at a time does so, so that nothing can follow Finish.
  void Advance(std::unique_lock<std::mutex> lock) {
    if (!started_ || std::exchange(advancing_, true)) return;
    while (true) {
      if (!writing_ && !unsent_.empty()) {
        writing_ = true;
        outgoing_.Swap(&unsent_.front());
        unsent_.pop_front();
        outgoing_bytes_ = outgoing_.Length();
        carrier_->set_unsent_bytes(carrier_->unsent_bytes() - outgoing_bytes_);
        lock.unlock();
        StartWrite(outgoing_);
      } else if (!reading_ && !ending_ && HasRoom()) {
        reading_ = true;
        lock.unlock();
        StartRead(incoming_);
      } else if (ending_ && !writing_ && unanswered_ == 0) {
        const grpc::Status status = ToGrpc(*ending_);
        lock.unlock();
        carrier_->Close();
        Finish(status);
        return;  // with advancing_ set for good
      } else {
        advancing_ = false;
        return;
      }
      lock.lock();
    }
  }

  bool HasRoom() const {
    const serving::SequenceLimits& limits = host_.sequences().limits();
    return unanswered_ + early_.size() + unsent_.size() < limits.max_queued_requests &&
           held_bytes_ < MemoryBudget::Shared().QueueBytes(limits.max_queued_bytes);
  }

  CallHost& host_;
  const Owner owner_;
  const bool errors_end_stream_;
  const std::shared_ptr<serving::Carrier> carrier_ = std::make_shared<serving::Carrier>();
  std::optional<absl::StatusOr<serving::ClientId>> client_;  // once a request has needed it
  grpc::ByteBuffer incoming_;                                // gRPC's while reading_
  grpc::ByteBuffer outgoing_;                                // gRPC's while writing_

  std::mutex mutex_;  // guards what follows
  std::deque<grpc::ByteBuffer> unsent_;
  std::map<uint64_t, Outgoing> early_;  // by turn
  uint64_t turns_given_ = 0;
  uint64_t turns_taken_ = 0;
  size_t unanswered_ = 0;
  size_t held_bytes_ = 0;  // of unanswered requests and unsent responses
  size_t outgoing_bytes_ = 0;
  std::optional<absl::Status> ending_;  // once set, no more requests are taken
  bool muted_ = false;                  // no more responses are sent
  bool started_ = false;
  bool advancing_ = false;
  bool reading_ = false;
  bool writing_ = false;
};

}  // namespace

Call* StartStreamCall(Rpc& rpc, CallHost& host, Owner owner, bool errors_end_stream) {
  const auto call = std::make_shared<StreamCall>(rpc, host, std::move(owner), errors_end_stream);
  call->Start(host.Add(call));
  return call.get();
}

}  // namespace parley::frontend

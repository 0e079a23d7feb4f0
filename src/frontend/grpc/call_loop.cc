#include "frontend/grpc/call_loop.h"

#include <grpc/event_engine/event_engine.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <utility>

namespace parley::frontend {
namespace {

// How many calls a loop is ready to accept at once.
constexpr int kPendingAccepts = 32;
// A larger message is parsed on one of gRPC's threads, so that it holds up no other call.
constexpr size_t kMaxBytesOnLoop = 1 << 20;

// A worker that answers a call wakes the loop from inside gRPC's locks. If the loop took its core
// there and then, it would only block on them and hand the core back, several times a request.
// An operator's own policy stays, and a failure only costs speed.
void WakeWithoutPreempting() {
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &priority);
}

}  // namespace

// gRPC's state for one call. It deletes itself after its last event.
class Rpc {
 public:
  struct Tag {
    Rpc* rpc;
    void (Rpc::*handle)(bool ok);
  };

  static void Await(CallLoop& loop) {
    auto* rpc = new Rpc(loop);
    rpc->context_.AsyncNotifyWhenDone(&rpc->closed_);
    loop.service_.RequestCall(&rpc->context_, &rpc->stream_, loop.queue_.get(), loop.queue_.get(),
                              &rpc->accepted_);
  }

 private:
  friend class Call;

  explicit Rpc(CallLoop& loop) : loop_(loop) {}

  void OnAccepted(bool ok) {
    if (!ok) {
      delete this;
      return;
    }
    Await(loop_);
    call_ = loop_.start_(*this, context_);
  }

  void OnRead(bool ok) {
    const auto deliver = [this, ok] {
      call_->OnReadDone(ok);
      Release();
    };
    if (ok && incoming_->Length() > kMaxBytesOnLoop) {
      grpc_event_engine::experimental::GetDefaultEventEngine()->Run(deliver);
    } else {
      deliver();
    }
  }

  void OnWritten(bool ok) {
    call_->OnWriteDone(ok);
    Release();
  }

  void OnFinished(bool /*ok*/) { Release(); }

  void OnClosed(bool /*ok*/) {
    if (context_.IsCancelled()) call_->OnCancel();
    Release();
  }

  void Release() {
    if (--events_ > 0) return;
    call_->OnDone();
    delete this;
  }

  CallLoop& loop_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Call* call_ = nullptr;
  grpc::ByteBuffer* incoming_ = nullptr;
  std::atomic<int> events_ = 2;  // still to come: finished, closed, and each read and write
  Tag accepted_{this, &Rpc::OnAccepted};
  Tag read_{this, &Rpc::OnRead};
  Tag written_{this, &Rpc::OnWritten};
  Tag finished_{this, &Rpc::OnFinished};
  Tag closed_{this, &Rpc::OnClosed};
};

grpc::GenericServerContext& Call::context() const { return rpc_.context_; }

void Call::StartRead(grpc::ByteBuffer& buffer) {
  ++rpc_.events_;
  rpc_.incoming_ = &buffer;
  rpc_.stream_.Read(&buffer, &rpc_.read_);
}

void Call::StartWrite(const grpc::ByteBuffer& buffer) {
  ++rpc_.events_;
  rpc_.stream_.Write(buffer, &rpc_.written_);
}

void Call::FinishWith(const grpc::ByteBuffer& buffer) {
  rpc_.stream_.WriteAndFinish(buffer, grpc::WriteOptions(), grpc::Status::OK, &rpc_.finished_);
}

void Call::Finish(const grpc::Status& status) { rpc_.stream_.Finish(status, &rpc_.finished_); }

CallLoop::CallLoop(grpc::AsyncGenericService& service,
                   std::unique_ptr<grpc::ServerCompletionQueue> queue, StartCall start)
    : service_(service), queue_(std::move(queue)), start_(std::move(start)) {
  thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), "parley-calls");
    WakeWithoutPreempting();
    void* event = nullptr;
    for (bool ok = false; queue_->Next(&event, &ok);) {
      const auto [rpc, handle] = *static_cast<Rpc::Tag*>(event);
      (rpc->*handle)(ok);
    }
  });
}

void CallLoop::Stop() {
  queue_->Shutdown();
  thread_.join();
}

void CallLoop::Start() {
  for (int i = 0; i < kPendingAccepts; ++i) Rpc::Await(*this);
}

}  // namespace parley::frontend

// Calls on gRPC's completion queues. The callback API would hand each event of a call to another
// thread, which costs more than a small request does.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <functional>
#include <memory>
#include <thread>

namespace parley::frontend {

class Rpc;

// One read and one write may be outstanding, and each call is finished exactly once, from any
// thread. Events must not block, and may overlap.
class Call {
 public:
  explicit Call(Rpc& rpc) : rpc_(rpc) {}
  virtual ~Call() = default;

  // Ends the call once the requests that it has read are answered.
  virtual void StopReading() {}

 protected:
  grpc::GenericServerContext& context() const;
  void StartRead(grpc::ByteBuffer& buffer);
  void StartWrite(const grpc::ByteBuffer& buffer);
  void FinishWith(const grpc::ByteBuffer& buffer);
  void Finish(const grpc::Status& status);

 private:
  friend class Rpc;

  virtual void OnReadDone(bool ok) = 0;
  virtual void OnWriteDone(bool /*ok*/) {}
  virtual void OnCancel() = 0;
  // The last event.
  virtual void OnDone() = 0;

  Rpc& rpc_;
};

// A thread that accepts calls and delivers their events.
class CallLoop {
 public:
  // Makes the handler of a new call, which must live until its OnDone, as the context does.
  using StartCall = std::function<Call*(Rpc&, grpc::GenericServerContext&)>;

  CallLoop(grpc::AsyncGenericService& service, std::unique_ptr<grpc::ServerCompletionQueue> queue,
           StartCall start);

  // Must be called after the server has started.
  void Start();
  // Must be called once: after the server has shut down, and before it is destroyed.
  void Stop();

 private:
  friend class Rpc;

  grpc::AsyncGenericService& service_;
  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  const StartCall start_;
  std::thread thread_;
};

}  // namespace parley::frontend

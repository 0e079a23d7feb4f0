// A transport on which the test plays the server. The thread sanitizer can see all of it.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "core.h"
#include "replies.h"
#include "support.h"

namespace parley::client::test {

using internal::CallSettings;
using internal::Message;

template <typename Proto>
Proto Parsed(const Message& message) {
  std::string bytes;
  for (const Buffer& piece : message) bytes.append(piece.view());
  Proto proto;
  if (!proto.ParseFromString(bytes)) throw std::runtime_error("the client sent a bad message");
  return proto;
}

inline Message Serialized(const google::protobuf::MessageLite& proto) {
  return {Buffer::Own(proto.SerializeAsString())};
}

class FakeCall final : public internal::UnaryCall, public std::enable_shared_from_this<FakeCall> {
 public:
  using OnStart = std::function<void(std::shared_ptr<FakeCall>)>;
  FakeCall(std::string method, CallSettings settings, OnStart on_start)
      : method(std::move(method)), settings(std::move(settings)), on_start_(std::move(on_start)) {}

  Status Run(const Message& request, Message& reply) override {
    Mailbox<std::pair<Status, Message>> answer;
    Start(request,
          [&](const Status& status, const Message& bytes) { answer.Put({status, bytes}); });
    Status status;
    std::tie(status, reply) = answer.Take();
    return status;
  }

  void Start(const Message& request, Done done) override {
    std::unique_lock lock(mutex_);
    sent = request;
    done_ = std::move(done);
    const bool cancelled = cancelled_;
    lock.unlock();
    if (cancelled) return Cancel();
    on_start_(shared_from_this());
  }

  void Cancel() override {
    const std::scoped_lock lock(mutex_);
    cancelled_ = true;
    if (done_)
      internal::Post([self = shared_from_this()] { self->End({StatusCode::kCancelled, ""}); });
  }

  pb::ModelInferRequest request() const { return Parsed<pb::ModelInferRequest>(sent); }
  void Reply(const google::protobuf::MessageLite& reply) { End({}, Serialized(reply)); }
  void Answer() { Reply(Echo(request())); }

  void End(const Status& status, const Message& reply = {}) {
    std::unique_lock lock(mutex_);
    const Done done = std::exchange(done_, nullptr);
    lock.unlock();
    if (done) done(status, reply);
  }

  const std::string method;
  const CallSettings settings;
  Message sent;

 private:
  const OnStart on_start_;
  std::mutex mutex_;
  Done done_;
  bool cancelled_ = false;
};

class FakeStream final : public internal::StreamCall,
                         public std::enable_shared_from_this<FakeStream> {
 public:
  explicit FakeStream(CallSettings settings) : settings(std::move(settings)) {}

  void Start(std::shared_ptr<Observer> observer) override {
    const std::scoped_lock lock(mutex_);
    observer_ = std::move(observer);
    reading_ = true;
    changed_.notify_all();
  }

  void Write(const Message& message) override {
    Change([&] { written_ = message; });
  }
  void CloseSend() override {
    Change([&] { closed_ = true; });
  }
  void Read() override {
    Change([&] { reading_ = true; });
  }

  void Cancel() override {
    internal::Post([self = shared_from_this()] { self->End({StatusCode::kCancelled, ""}); });
  }

  // The server's side. Nothing once the client has closed or the stream has ended.
  std::optional<pb::ModelInferRequest> Receive() {
    std::unique_lock lock(mutex_);
    Await(lock, [this] { return written_ || closed_ || ended_; });
    if (!written_ || ended_) return std::nullopt;
    const Message message = *std::exchange(written_, std::nullopt);
    Tell(lock, [](Observer& observer) { observer.OnWritten(); });
    return Parsed<pb::ModelInferRequest>(message);
  }

  void Respond(const google::protobuf::MessageLite& response) { Respond(Serialized(response)); }
  void Respond(const Message& message) {
    std::unique_lock lock(mutex_);
    Await(lock, [this] { return reading_ || ended_; });
    if (ended_) return;
    reading_ = false;
    Tell(lock, [&](Observer& observer) { observer.OnRead(message); });
  }

  void End(const Status& status = {}) {
    std::unique_lock lock(mutex_);
    if (std::exchange(ended_, true)) return;
    changed_.notify_all();
    Await(lock, [this] { return observer_ && telling_ == 0; });
    const std::shared_ptr<Observer> observer = std::move(observer_);
    lock.unlock();
    observer->OnEnd(status);
  }

  void EchoToEnd() {
    while (const auto request = Receive()) Respond(InStream(Echo(*request)));
    End();
  }

  bool reading() {
    const std::scoped_lock lock(mutex_);
    return reading_;
  }

  const CallSettings settings;

 private:
  void Change(const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    change();
    changed_.notify_all();
  }

  void Await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& ready) {
    if (!changed_.wait_for(lock, kPatience, ready)) throw std::runtime_error("the stream is stuck");
  }

  void Tell(std::unique_lock<std::mutex>& lock, const std::function<void(Observer&)>& tell) {
    ++telling_;
    Observer& observer = *observer_;
    lock.unlock();
    tell(observer);
    Change([this] { --telling_; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Observer> observer_;
  std::optional<Message> written_;
  int telling_ = 0;
  bool reading_ = false;
  bool closed_ = false;
  bool ended_ = false;
};

class FakeTransport final : public internal::Transport {
 public:
  std::shared_ptr<internal::UnaryCall> NewUnaryCall(std::string method,
                                                    const CallSettings& settings) override {
    return std::make_shared<FakeCall>(std::move(method), settings, on_call);
  }

  std::shared_ptr<internal::StreamCall> NewStreamCall(const CallSettings& settings) override {
    const auto stream = std::make_shared<FakeStream>(settings);
    streams.Put(stream);
    return stream;
  }

  uint64_t id() const override { return 0; }

  Mailbox<std::shared_ptr<FakeCall>> calls;
  Mailbox<std::shared_ptr<FakeStream>> streams;
  FakeCall::OnStart on_call = calls.Callback();
};

class FakeServerTest : public testing::Test {
 protected:
  Client NewClient(ClientOptions options = {}) {
    return Client(std::make_shared<internal::Core>("fake:1", std::move(options), server));
  }

  void AnswerAllCalls() {
    server->on_call = [](const std::shared_ptr<FakeCall>& call) {
      internal::Post([call] { call->Answer(); });
    };
  }

  const std::shared_ptr<FakeTransport> server = std::make_shared<FakeTransport>();
  std::optional<Client> client = NewClient();
};

}  // namespace parley::client::test

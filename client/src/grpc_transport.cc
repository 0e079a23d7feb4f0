// The client's one file that includes gRPC.
#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "channel.h"
#include "dispatcher.h"

namespace parley::client::internal {
namespace {

// Closing the last channel joins gRPC's callback threads, so one of them must not do it.
thread_local bool is_grpc_thread = false;

Status FromGrpc(const grpc::Status& status) {
  const int code = status.error_code();
  const bool known = code >= 0 && code <= static_cast<int>(StatusCode::kUnauthenticated);
  return {known ? static_cast<StatusCode>(code) : StatusCode::kUnknown, status.error_message()};
}

// Neither direction copies the bytes.
grpc::ByteBuffer ToGrpc(const Message& message) {
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.reserve(message.size());
  for (const Buffer& piece : message) {
    if (piece.size() == 0) continue;
    slices.emplace_back(
        const_cast<char*>(piece.data()), piece.size(),
        [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(piece.owner()));
  }
  if (slices.empty()) slices.emplace_back();
  return {slices.data(), slices.size()};
}

Message TakeFromGrpc(grpc::ByteBuffer& buffer) {
  const auto slices = std::make_shared<std::vector<grpc::Slice>>();
  Message message;
  if (!buffer.Valid() || !buffer.Dump(slices.get()).ok()) return message;
  buffer.Clear();
  message.reserve(slices->size());
  for (const grpc::Slice& slice : *slices) {
    message.push_back(Buffer::Share(slices, slice.begin(), slice.size()));
  }
  return message;
}

void Apply(const CallSettings& settings, grpc::ClientContext& context) {
  if (settings.deadline) context.set_deadline(*settings.deadline);
  for (const auto& [name, value] : settings.headers) context.AddMetadata(name, value);
  if (settings.compression != Compression::kNone) {
    context.set_compression_algorithm(
        static_cast<grpc_compression_algorithm>(settings.compression));
  }
  if (settings.wait_for_ready) context.set_wait_for_ready(true);
}

class GrpcTransport final : public Transport, public std::enable_shared_from_this<GrpcTransport> {
 public:
  explicit GrpcTransport(std::shared_ptr<grpc::Channel> channel)
      : stub_(std::make_shared<grpc::GenericStub>(std::move(channel))) {}

  ~GrpcTransport() override {
    if (is_grpc_thread) Post([stub = std::move(stub_)] {});
  }

  std::shared_ptr<UnaryCall> NewUnaryCall(std::string method,
                                          const CallSettings& settings) override;
  std::shared_ptr<StreamCall> NewStreamCall(const CallSettings& settings) override;
  uint64_t id() const override { return id_; }
  grpc::GenericStub& stub() { return *stub_; }

 private:
  static inline std::atomic<uint64_t> last_id = 0;

  const uint64_t id_ = ++last_id;
  std::shared_ptr<grpc::GenericStub> stub_;
};

class GrpcUnaryCall final : public UnaryCall, public std::enable_shared_from_this<GrpcUnaryCall> {
 public:
  GrpcUnaryCall(std::shared_ptr<GrpcTransport> transport, std::string method,
                const CallSettings& settings)
      : transport_(std::move(transport)), method_(std::move(method)) {
    Apply(settings, context_);
  }

  // A queue of its own spares a blocking call the hand-over to a callback thread.
  Status Run(const Message& request, Message& reply) override {
    grpc::CompletionQueue& queue = queue_.emplace();
    grpc::Status status;
    const auto reader =
        transport_->stub().PrepareUnaryCall(&context_, method_, ToGrpc(request), &queue);
    reader->StartCall();
    reader->Finish(&reply_, &status, this);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    queue.Shutdown();
    reply = TakeFromGrpc(reply_);
    return FromGrpc(status);
  }

  void Start(const Message& request, Done done) override {
    self_ = shared_from_this();
    done_ = std::move(done);
    const grpc::ByteBuffer bytes = ToGrpc(request);
    transport_->stub().UnaryCall(
        &context_, method_, {}, &bytes, &reply_, [this](const grpc::Status& status) {
          is_grpc_thread = true;
          const std::shared_ptr<GrpcUnaryCall> self = std::move(self_);
          std::exchange(done_, nullptr)(FromGrpc(status), TakeFromGrpc(reply_));
        });
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  const std::shared_ptr<GrpcTransport> transport_;
  const std::string method_;
  std::optional<grpc::CompletionQueue> queue_;
  grpc::ClientContext context_;
  grpc::ByteBuffer reply_;
  Done done_;
  std::shared_ptr<GrpcUnaryCall> self_;
};

class GrpcStreamCall final : public StreamCall,
                             public std::enable_shared_from_this<GrpcStreamCall>,
                             private grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  GrpcStreamCall(std::shared_ptr<GrpcTransport> transport, const CallSettings& settings)
      : transport_(std::move(transport)) {
    Apply(settings, context_);
  }

  void Start(std::shared_ptr<Observer> observer) override {
    observer_ = std::move(observer);
    self_ = shared_from_this();
    transport_->stub().PrepareBidiStreamingCall(&context_, method_, {}, this);
    AddHold();
    StartRead(&incoming_);
    StartCall();
    Leave();
  }

  void Write(const Message& message) override {
    if (!Enter()) return;
    grpc::ByteBuffer bytes = ToGrpc(message);
    outgoing_.Swap(&bytes);
    StartWrite(&outgoing_);
    Leave();
  }

  void CloseSend() override {
    if (!Enter()) return;
    StartWritesDone();
    Leave();
  }

  void Read() override {
    if (!Enter()) return;
    StartRead(&incoming_);
    Leave();
  }

  void Cancel() override {
    context_.TryCancel();
    Close();
  }

 private:
  // gRPC frees the call once its hold is gone, so the hold stays while a thread is using it.
  bool Enter() {
    const std::scoped_lock lock(mutex_);
    if (open_) ++users_;
    return open_;
  }

  void Leave() {
    std::unique_lock lock(mutex_);
    if (--users_ > 0 || open_) return;
    lock.unlock();
    RemoveHold();
  }

  void Close() {
    std::unique_lock lock(mutex_);
    if (!std::exchange(open_, false) || users_ > 0) return;
    lock.unlock();
    RemoveHold();
  }

  void OnWriteDone(bool ok) override {
    is_grpc_thread = true;
    outgoing_.Clear();
    if (ok) observer_->OnWritten();
  }

  void OnReadDone(bool ok) override {
    is_grpc_thread = true;
    if (!ok) return Close();
    observer_->OnRead(TakeFromGrpc(incoming_));
  }

  void OnDone(const grpc::Status& status) override {
    is_grpc_thread = true;
    const std::shared_ptr<GrpcStreamCall> self = std::move(self_);
    std::exchange(observer_, nullptr)->OnEnd(FromGrpc(status));
  }

  const std::shared_ptr<GrpcTransport> transport_;
  const std::string method_ = PathOf("ModelStreamInfer");
  grpc::ClientContext context_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  std::shared_ptr<Observer> observer_;
  std::shared_ptr<GrpcStreamCall> self_;
  std::mutex mutex_;
  bool open_ = true;  // guarded by mutex_
  int users_ = 1;     // guarded by mutex_; Start is the first
};

std::shared_ptr<UnaryCall> GrpcTransport::NewUnaryCall(std::string method,
                                                       const CallSettings& settings) {
  return std::make_shared<GrpcUnaryCall>(shared_from_this(), std::move(method), settings);
}

std::shared_ptr<StreamCall> GrpcTransport::NewStreamCall(const CallSettings& settings) {
  return std::make_shared<GrpcStreamCall>(shared_from_this(), settings);
}

int Milliseconds(std::chrono::milliseconds time) {
  return static_cast<int>(std::clamp<int64_t>(time.count(), 0, INT_MAX));
}

std::vector<grpc_arg> ListOf(const grpc::ChannelArguments& arguments) {
  grpc_channel_args list = {};
  arguments.SetChannelArgs(&list);
  return {list.args, list.args + list.num_args};
}

grpc::ChannelArguments ArgumentsOf(const ChannelSpec& spec) {
  const ClientOptions& options = spec.options;
  auto values = options.channel_arguments;
  values.emplace(GRPC_ARG_MAX_SEND_MESSAGE_LENGTH, INT_MAX);
  values.emplace(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT_MAX);
  // Otherwise gRPC would put all channels to one address on one connection.
  values.emplace(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (const auto& keepalive = options.keepalive) {
    values.emplace(GRPC_ARG_KEEPALIVE_TIME_MS, Milliseconds(keepalive->time));
    values.emplace(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, Milliseconds(keepalive->timeout));
    values.emplace(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS,
                   keepalive->permit_without_calls ? 1 : 0);
    values.emplace(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, keepalive->max_pings_without_data);
  }
  if (spec.tls && !spec.tls->server_name.empty()) {
    values.emplace(GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, spec.tls->server_name);
  }

  grpc::ChannelArguments arguments =
      options.grpc_channel_arguments ? *options.grpc_channel_arguments : grpc::ChannelArguments();
  if (options.grpc_channel_arguments) {
    for (const grpc_arg& given : ListOf(arguments)) {
      // Every ChannelArguments has a user agent, and gRPC joins them.
      if (given.key != std::string_view(GRPC_ARG_PRIMARY_USER_AGENT_STRING))
        values.erase(given.key);
    }
  }
  for (const auto& [name, value] : values) {
    if (const int* number = std::get_if<int>(&value)) {
      arguments.SetInt(name, *number);
    } else {
      arguments.SetString(name, std::get<std::string>(value));
    }
  }
  return arguments;
}

}  // namespace

std::string DescribeArguments(const ChannelSpec& spec) {
  const grpc::ChannelArguments arguments = ArgumentsOf(spec);
  std::multimap<std::string_view, std::string> sorted;
  for (const grpc_arg& argument : ListOf(arguments)) {
    const auto& value = argument.value;
    if (argument.type == GRPC_ARG_INTEGER) {
      sorted.emplace(argument.key, "number " + std::to_string(value.integer));
    } else if (argument.type == GRPC_ARG_STRING) {
      sorted.emplace(argument.key, std::string("text ") + value.string);
    } else {
      const auto address = reinterpret_cast<uintptr_t>(value.pointer.p);
      sorted.emplace(argument.key, "object " + std::to_string(address));
    }
  }
  std::string key;
  for (const auto& [name, value] : sorted) {
    AddToKey(key, name);
    AddToKey(key, value);
  }
  return key;
}

std::shared_ptr<Transport> NewGrpcTransport(const ChannelSpec& spec) {
  // Never undone: gRPC would stop and restart its threads whenever the count of clients passes 0.
  static std::once_flag started;
  std::call_once(started, grpc_init);
  const auto credentials =
      spec.tls ? grpc::SslCredentials({spec.tls->root_certificates, spec.tls->private_key,
                                       spec.tls->certificate_chain})
               : grpc::InsecureChannelCredentials();
  return std::make_shared<GrpcTransport>(
      grpc::CreateCustomChannel(spec.address, credentials, ArgumentsOf(spec)));
}

}  // namespace parley::client::internal

// A client's life, and inference. The other calls are in management.cc.
#include "parley/client/client.h"

#include <utility>

#include "affinity.h"
#include "async_call.h"
#include "channel.h"
#include "codec.h"
#include "core.h"
#include "stream_run.h"

namespace parley::client {

using internal::AsyncCall;
using internal::Core;
using internal::Message;

StatusOr<Client> Client::Create(std::string_view address, ClientOptions options) {
  if (Status status = internal::CheckCallOptions(options.defaults); !status.ok()) return status;
  if (options.liveness &&
      (options.liveness->interval.count() <= 0 || options.liveness->timeout.count() <= 0)) {
    return Status(StatusCode::kInvalidArgument,
                  "the liveness interval and timeout must be above 0");
  }
  auto transport = internal::OpenChannel(address, options);
  if (!transport.ok()) return transport.status();
  return Client(
      std::make_shared<Core>(std::string(address), std::move(options), *std::move(transport)));
}

Client::Client(std::shared_ptr<Core> core) : core_(std::move(core)) {}
Client::Client(Client&& other) noexcept = default;

Client::~Client() {
  if (core_) core_->Close();
}

Client& Client::operator=(Client&& other) noexcept {
  if (this == &other) return *this;
  if (core_) core_->Close();
  core_ = std::move(other.core_);
  return *this;
}

InferResult Client::Infer(const InferRequest& request, const CallOptions& options) const {
  const std::shared_ptr<Core> core = core_;  // a callback may destroy the client
  internal::RequestTimer timer;
  StatusOr<Message> message = internal::EncodeRequest(request);
  timer.Encoded();
  if (message.ok()) {
    message = core->RunUnaryCall(internal::PathOf("ModelInfer"), *message,
                                 internal::WithAffinity(*core, options, request), request.timeout);
  }
  const auto arrival = internal::Clock::now();
  const InferResult result = message.ok() ? internal::DecodeResponse(*message, request.id)
                                          : internal::FailedResult(message.status(), request.id);
  timer.Received(result, arrival);
  core->Record(timer.Total());
  return result;
}

Call Client::AsyncInfer(const InferRequest& request, std::function<void(InferResult)> done,
                        const CallOptions& options) const {
  auto call = std::make_shared<AsyncCall>(
      core_, core_->StrandForCall(), [done = std::move(done)](const std::vector<InferResult>& all) {
        if (done) done(all.front());
      });
  call->Start(&request, 1, options);
  return Call(std::move(call));
}

Call Client::AsyncInferMulti(const std::vector<InferRequest>& requests,
                             std::function<void(std::vector<InferResult>)> done,
                             const CallOptions& options) const {
  auto call = std::make_shared<AsyncCall>(core_, core_->StrandForCall(), std::move(done));
  call->Start(requests.data(), requests.size(), options);
  return Call(std::move(call));
}

std::vector<InferResult> Client::InferMulti(const std::vector<InferRequest>& requests,
                                            const CallOptions& options) const {
  std::vector<InferResult> results;
  // On a strand of its own, so that the wait ends wherever it is called.
  const auto call = std::make_shared<AsyncCall>(
      core_, core_->NewStrand(), [&](std::vector<InferResult> all) { results = std::move(all); });
  call->Start(requests.data(), requests.size(), options);
  call->Wait();
  return results;
}

StatusOr<Stream> Client::StartStream(StreamOptions options) const {
  return StartStream(std::move(options), nullptr);
}

StatusOr<Stream> Client::StartStream(StreamOptions options,
                                     std::function<void(const Status&)> on_loss) const {
  auto state =
      std::make_shared<internal::StreamState>(core_, std::move(options), std::move(on_loss));
  if (Status status = state->Start(); !status.ok()) return status;
  return Stream(std::move(state));
}

Status Client::Invoke(std::string_view method, const google::protobuf::MessageLite& request,
                      google::protobuf::MessageLite& response, const CallOptions& options) const {
  const StatusOr<Message> bytes = internal::Serialize(request);
  if (!bytes.ok()) return bytes.status();
  std::string path = method.substr(0, 1) == "/" ? std::string(method) : internal::PathOf(method);
  const StatusOr<Message> reply = core_->RunUnaryCall(std::move(path), *bytes, options);
  return reply.ok() ? internal::Parse(*reply, response) : reply.status();
}

Statistics Client::statistics() const { return core_->statistics(); }
const std::string& Client::address() const { return core_->address(); }
uint64_t Client::channel_id() const { return core_->channel_id(); }
size_t Client::PooledChannelCount() { return internal::PooledChannelCount(); }

}  // namespace parley::client

#include "core.h"

#include <algorithm>
#include <cstdio>
#include <random>
#include <utility>
#include <vector>

namespace parley::client::internal {
namespace {

Status Closed() { return {StatusCode::kCancelled, "the client was destroyed"}; }

std::string TokenFor(const ClientOptions& options) {
  if (const std::string* given = FindHeader(options.defaults, kTokenHeader)) return *given;
  std::random_device random;
  char token[33];
  std::snprintf(token, sizeof(token), "%08x%08x%08x%08x", random(), random(), random(), random());
  return token;
}

class BlockingCall final : public Operation {
 public:
  explicit BlockingCall(std::shared_ptr<UnaryCall> call) : call_(std::move(call)) {}

  StatusOr<Message> Run(const Message& request) {
    Message reply;
    const Status status = call_->Run(request, reply);
    if (status.ok()) return reply;
    const std::scoped_lock lock(mutex_);
    return reason_.ok() ? status : reason_;
  }

  void Abort(const Status& reason) override {
    {
      const std::scoped_lock lock(mutex_);
      if (reason_.ok()) reason_ = reason;
    }
    call_->Cancel();
  }

 private:
  const std::shared_ptr<UnaryCall> call_;
  std::mutex mutex_;
  Status reason_;  // guarded by mutex_
};

}  // namespace

std::string Lowered(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return text;
}

const std::string* FindHeader(const CallOptions& options, std::string_view lower_case_name) {
  for (const auto& [name, value] : options.headers) {
    if (Lowered(name) == lower_case_name) return &value;
  }
  return nullptr;
}

Status CheckCallOptions(const CallOptions& options) {
  for (const auto& [given, value] : options.headers) {
    const std::string name = Lowered(given);
    if (name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
      return {StatusCode::kInvalidArgument,
              "the header name \"" + given + "\" must be letters, digits, '-', '_' and '.'"};
    }
    const bool binary = name.size() > 4 && name.compare(name.size() - 4, 4, "-bin") == 0;
    const auto printable = [](char c) { return c >= ' ' && c <= '~'; };
    if (!binary && !std::all_of(value.begin(), value.end(), printable)) {
      return {StatusCode::kInvalidArgument,
              "the header " + given + " must be printable ASCII, or have a name that ends in -bin"};
    }
  }
  const Compression compression = options.compression.value_or(Compression::kNone);
  if (compression < Compression::kNone || compression > Compression::kGzip) {
    return {StatusCode::kInvalidArgument, "the compression must be none, deflate or gzip"};
  }
  return {};
}

Core::Core(std::string address, ClientOptions options, std::shared_ptr<Transport> transport,
           Timer timer)
    : address_(std::move(address)),
      options_(std::move(options)),
      channel_id_(transport ? transport->id() : 0),
      token_(TokenFor(options_)),
      timer_(std::move(timer)),
      transport_(std::move(transport)) {}

StatusOr<CallSettings> Core::Settle(const CallOptions& options,
                                    std::chrono::microseconds timeout) const {
  if (Status status = CheckCallOptions(options); !status.ok()) return status;
  const CallOptions& defaults = options_.defaults;
  CallSettings settings;
  if (timeout.count() == 0) timeout = options.timeout;
  if (timeout.count() == 0) timeout = defaults.timeout;
  if (timeout.count() != 0) settings.deadline = std::chrono::system_clock::now() + Bounded(timeout);
  for (const CallOptions* source : {&options, &defaults}) {
    for (const auto& [name, value] : source->headers)
      settings.headers.emplace(Lowered(name), value);
  }
  settings.compression =
      options.compression.value_or(defaults.compression.value_or(Compression::kNone));
  settings.wait_for_ready =
      options.wait_for_ready.value_or(defaults.wait_for_ready.value_or(false));
  return settings;
}

std::shared_ptr<Transport> Core::transport() const {
  const std::scoped_lock lock(mutex_);
  return transport_;
}

StatusOr<std::shared_ptr<UnaryCall>> Core::NewUnaryCall(std::string method,
                                                        const CallOptions& options,
                                                        std::chrono::microseconds timeout) {
  const StatusOr<CallSettings> settings = Settle(options, timeout);
  if (!settings.ok()) return settings.status();
  if (const auto open = transport()) return open->NewUnaryCall(std::move(method), *settings);
  return Closed();
}

StatusOr<std::shared_ptr<StreamCall>> Core::NewStreamCall(const CallOptions& options) {
  StatusOr<CallSettings> settings = Settle(options, {});
  if (!settings.ok()) return settings.status();
  settings->headers.emplace(kTokenHeader, token_);
  if (const auto open = transport()) return open->NewStreamCall(*settings);
  return Closed();
}

StatusOr<Message> Core::RunUnaryCall(std::string method, const Message& request,
                                     const CallOptions& options,
                                     std::chrono::microseconds timeout) {
  const std::shared_ptr<Core> self = shared_from_this();  // a callback may destroy the client
  StatusOr<std::shared_ptr<UnaryCall>> call = NewUnaryCall(std::move(method), options, timeout);
  if (!call.ok()) return call.status();
  const auto operation = std::make_shared<BlockingCall>(*std::move(call));
  Add(operation);
  StatusOr<Message> reply = operation->Run(request);
  Remove(operation);
  return reply;
}

std::shared_ptr<Core> Core::Sibling() {
  ClientOptions options;
  options.defaults = options_.defaults;
  options.liveness = options_.liveness;
  return std::make_shared<Core>(address_, std::move(options), transport());
}

void Core::Add(const std::shared_ptr<Operation>& operation) {
  std::unique_lock lock(mutex_);
  operations_.insert(operation);
  const bool closed = transport_ == nullptr;
  const bool start_probing = options_.liveness && !std::exchange(probing_, true);
  lock.unlock();
  if (closed) return operation->Abort(Closed());
  if (start_probing) ProbeLater();
}

void Core::Remove(const std::shared_ptr<Operation>& operation) {
  const std::scoped_lock lock(mutex_);
  operations_.erase(operation);
  if (operations_.empty()) emptied_.notify_all();
}

void Core::TellAll(void (Operation::*tell)(const Status&), const Status& reason) {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Operation>> operations(operations_.begin(), operations_.end());
  lock.unlock();
  for (const auto& operation : operations) (*operation.*tell)(reason);
}

void Core::Close() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Transport> share = std::move(transport_);
  const std::shared_ptr<UnaryCall> probe = probe_.lock();
  lock.unlock();
  if (probe) probe->Cancel();
  TellAll(&Operation::Abort, Closed());
  const Waiting waiting(group_.get());
  if (waiting.would_deadlock()) return;
  std::unique_lock relock(mutex_);
  emptied_.wait(relock, [this] { return operations_.empty(); });
}

void Core::ProbeLater() {
  PostAfter(Bounded(options_.liveness->interval), [weak = weak_from_this()] {
    if (const std::shared_ptr<Core> self = weak.lock()) self->Probe();
  });
}

void Core::Probe() {
  CallOptions options;
  options.timeout = Bounded(options_.liveness->timeout);
  options.wait_for_ready = false;
  const StatusOr<std::shared_ptr<UnaryCall>> call = NewUnaryCall(PathOf("ServerLive"), options);
  std::unique_lock lock(mutex_);
  probing_ = call.ok() && transport_ != nullptr && !operations_.empty();
  if (!probing_) return;
  probe_ = *call;
  lock.unlock();
  (*call)->Start({}, [weak = weak_from_this()](const Status& status, const Message&) {
    const std::shared_ptr<Core> self = weak.lock();
    if (self == nullptr) return;
    if (status.code() == StatusCode::kDeadlineExceeded) {
      const int64_t time = self->options_.liveness->timeout.count();
      self->TellAll(
          &Operation::Disconnect,
          {StatusCode::kUnavailable, "the server at " + self->address_ + " has not answered for " +
                                         (time % 1000 == 0 ? std::to_string(time / 1000) + " s"
                                                           : std::to_string(time) + " ms")});
    }
    self->ProbeLater();
  });
}

Status Core::Reserve(size_t requests) {
  if (pending_requests_.fetch_add(requests) + requests <= options_.max_pending_requests) return {};
  Release(requests);
  return {StatusCode::kResourceExhausted,
          "more than " + std::to_string(options_.max_pending_requests) +
              " requests would be pending; wait for some, or raise max_pending_requests"};
}

Status Core::ReportThrow(std::string_view what) const {
  Status status(StatusCode::kInternal, "a callback threw: " + std::string(what));
  try {
    if (options_.on_callback_error) {
      options_.on_callback_error(status);
      return status;
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the line below reports the first throw
  }
  std::fprintf(stderr, "parley client: %s\n", status.message().c_str());
  return status;
}

void Core::Record(const Statistics& more) {
  const std::scoped_lock lock(mutex_);
  statistics_.completed_requests += more.completed_requests;
  statistics_.failed_requests += more.failed_requests;
  statistics_.responses += more.responses;
  statistics_.total_time += more.total_time;
  statistics_.first_response_time += more.first_response_time;
  statistics_.send_time += more.send_time;
  statistics_.receive_time += more.receive_time;
}

Statistics Core::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

}  // namespace parley::client::internal

#include "session.h"

#include <iostream>
#include <utility>

namespace parley::client::compat {
namespace {

constexpr std::chrono::seconds kDrainLimit{5};
// Programs tell their own cancellations by this text.
constexpr const char* kCancelledByCaller = "Locally cancelled by application!";

using Flag = std::shared_ptr<std::atomic<bool>>;

Flag NewFlag() { return std::make_shared<std::atomic<bool>>(false); }

bool IsSet(const Flag& flag) { return flag != nullptr && *flag; }

// The receiver owns the result.
tc::InferResult* Release(const InferResult& result, bool verbose, bool cancelled) {
  const bool by_caller = cancelled && result.status().code() == StatusCode::kCancelled;
  std::unique_ptr<tc::InferResult> given =
      ToResult(by_caller ? InferResult({StatusCode::kCancelled, kCancelledByCaller}) : result);
  if (verbose && result.ok()) std::cout << given->DebugString() + '\n' << std::flush;
  return given.release();
}

class Context final : public tc::CallContext {
 public:
  Context(Call call, size_t index, Flag cancelled)
      : call_(std::move(call)), index_(index), cancelled_(std::move(cancelled)) {}

  tc::Error Cancel() override {
    *cancelled_ = true;
    call_.Cancel(index_);
    return tc::Error();
  }

 private:
  const Call call_;
  const size_t index_;
  const Flag cancelled_;
};

}  // namespace

struct Session::OpenStream {
  // A stream that was stopped from its own callback still has responses to deliver.
  ~OpenStream() { stream.Detach(); }

  Stream stream;
  const Flag cancelled = NewFlag();
  std::atomic<bool> stopped = false;
};

Session::~Session() {
  *closing_ = true;
  if (const std::shared_ptr<OpenStream> open = stream()) open->stream.Finish(kDrainLimit);
}

tc::Error Session::Infer(tc::InferResult** result, const StatusOr<InferRequest>& request,
                         const CallOptions& options) const {
  const InferResult answer =
      request.ok() ? client_.Infer(*request, options) : InferResult(request.status());
  *result = Release(answer, verbose_, false);
  return ToError(answer.status());
}

tc::Error Session::InferMulti(std::vector<tc::InferResult*>* results,
                              const StatusOr<std::vector<InferRequest>>& requests,
                              const CallOptions& options) const {
  if (!requests.ok()) return ToError(requests.status());
  // Not Client::InferMulti: programs count on the order, and on nothing being sent after a failure.
  for (const InferRequest& request : *requests) {
    tc::Error error = Infer(&results->emplace_back(), request, options);
    if (!error.IsOk()) return error;
  }
  return tc::Error();
}

tc::Error Session::AsyncInfer(OnResult callback, const StatusOr<InferRequest>& request,
                              const CallOptions& options, tc::CallContext** context) const {
  if (!callback) return tc::Error("AsyncInfer needs a callback");
  if (!request.ok()) return ToError(request.status());
  const Flag cancelled = context != nullptr ? NewFlag() : nullptr;
  const Call call = client_.AsyncInfer(
      *request,
      [callback = std::move(callback), verbose = verbose_, closing = closing_,
       cancelled](const InferResult& result) {
        callback(Release(result, verbose, *closing || IsSet(cancelled)));
      },
      options);
  if (context != nullptr) *context = new Context(call, 0, cancelled);
  return tc::Error();
}

tc::Error Session::AsyncInferMulti(OnResults callback,
                                   const StatusOr<std::vector<InferRequest>>& requests,
                                   const CallOptions& options,
                                   std::vector<tc::CallContext*>* contexts) const {
  if (!callback) return tc::Error("AsyncInferMulti needs a callback");
  if (!requests.ok()) return ToError(requests.status());
  std::vector<Flag> cancelled(requests->size());
  if (contexts != nullptr) std::generate(cancelled.begin(), cancelled.end(), NewFlag);
  const Call call = client_.AsyncInferMulti(
      *requests,
      [callback = std::move(callback), verbose = verbose_, closing = closing_,
       cancelled](const std::vector<InferResult>& results) {
        std::vector<tc::InferResult*> given(results.size());
        for (size_t i = 0; i < given.size(); ++i) {
          given[i] = Release(results[i], verbose, *closing || IsSet(cancelled[i]));
        }
        callback(std::move(given));
      },
      options);
  for (size_t i = 0; contexts != nullptr && i < cancelled.size(); ++i) {
    contexts->push_back(new Context(call, i, cancelled[i]));
  }
  return tc::Error();
}

tc::Error Session::StartStream(OnResult callback, bool statistics, CallOptions options) {
  if (!callback) return tc::Error("StartStream needs a callback");
  auto open = std::make_shared<OpenStream>();
  // One copy, since a callback may have state.
  const auto deliver = [callback = std::make_shared<OnResult>(std::move(callback)),
                        closing = closing_, verbose = verbose_,
                        cancelled = open->cancelled](const InferResult& result) {
    // When the client goes, what the callback refers to is often gone already.
    if (!*closing) (*callback)(Release(result, verbose, *cancelled));
  };
  StreamOptions stream_options;
  stream_options.call = std::move(options);
  stream_options.statistics = statistics;
  stream_options.on_response = deliver;
  stream_options.on_end = [deliver](Status status) {
    if (!status.ok()) deliver(InferResult(std::move(status)));
  };

  const std::scoped_lock lock(mutex_);
  if (stream_ != nullptr && !stream_->stopped && stream_->stream.running()) {
    return tc::Error("this client already has a stream; call StopStream first");
  }
  StatusOr<Stream> started = client_.StartStream(std::move(stream_options));
  if (!started.ok()) return ToError(started.status());
  open->stream = *std::move(started);
  stream_.swap(open);
  return tc::Error();
}

tc::Error Session::Send(const StatusOr<InferRequest>& request) {
  if (!request.ok()) return ToError(request.status());
  const std::shared_ptr<OpenStream> open = stream();
  if (open == nullptr || open->stopped) {
    return tc::Error("this client has no stream; call StartStream first");
  }
  return ToError(open->stream.Send(*request));
}

void Session::StopStream(bool cancel) {
  // It stays in place, so that another thread can still cancel it, or wait for it.
  const std::shared_ptr<OpenStream> open = stream();
  if (open == nullptr) return;
  open->stopped = true;
  if (cancel) {
    *open->cancelled = true;
    open->stream.Cancel();
  }
  open->stream.Finish();  // The callback is told how it ended.
}

std::shared_ptr<Session::OpenStream> Session::stream() {
  const std::scoped_lock lock(mutex_);
  return stream_;
}

}  // namespace parley::client::compat

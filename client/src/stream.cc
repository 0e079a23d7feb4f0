#include "parley/client/stream.h"

#include <utility>

#include "stream_run.h"

namespace parley::client {
namespace internal {

StreamState::StreamState(std::shared_ptr<Core> core, StreamOptions options,
                         StreamRun::OnLoss on_loss)
    : core_(std::move(core)),
      options_(std::make_shared<StreamOptions>(std::move(options))),
      on_loss_(std::move(on_loss)) {}

Status StreamState::Start() {
  const std::scoped_lock lock(mutex_);
  if (retired_) return {StatusCode::kCancelled, "the stream was destroyed"};
  StatusOr<std::shared_ptr<StreamCall>> call = core_->NewStreamCall(options_->call);
  if (!call.ok()) return call.status();
  // Its on_end is queued at once, and so comes before the new run's callbacks.
  if (run_ && !run_->end_status())
    run_->Abort({StatusCode::kCancelled, "the stream was restarted"});
  run_ = std::make_shared<StreamRun>(core_, strand_, options_, *std::move(call), on_loss_);
  run_->Start();
  return {};
}

std::shared_ptr<StreamRun> StreamState::Retire() {
  const std::scoped_lock lock(mutex_);
  retired_ = true;
  return run_;
}

std::shared_ptr<StreamRun> StreamState::run() const {
  const std::scoped_lock lock(mutex_);
  return run_;
}

}  // namespace internal

namespace {

using internal::StreamRun;
using State = std::shared_ptr<internal::StreamState>;

Status NotStarted() {
  return {StatusCode::kFailedPrecondition, "no stream is started; call Client::StartStream"};
}

Status SendOn(const State& state, const InferRequest& request, StreamRun::WhenFull when_full) {
  if (state == nullptr) return NotStarted();
  const std::shared_ptr<StreamRun> run = state->run();
  StatusOr<StreamRun::Outgoing> outgoing = run->Encode(request);
  return outgoing.ok() ? run->Send(*std::move(outgoing), when_full) : outgoing.status();
}

// The Stream keeps its state meanwhile, since its callbacks may still be using it.
void Stop(const State& state) {
  if (state == nullptr) return;
  const std::shared_ptr<StreamRun> run = state->Retire();
  run->Abort({StatusCode::kCancelled, "the stream was destroyed"});
  run->WaitForCallbacks();
}

}  // namespace

Stream::Stream() = default;
Stream::Stream(State state) : state_(std::move(state)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream::~Stream() { Stop(state_); }

Stream& Stream::operator=(Stream&& other) noexcept {
  if (this == &other) return *this;
  Stop(state_);
  state_ = std::move(other.state_);
  return *this;
}

Status Stream::Send(const InferRequest& request) {
  return SendOn(state_, request, StreamRun::WhenFull::kWait);
}

Status Stream::TrySend(const InferRequest& request) {
  return SendOn(state_, request, StreamRun::WhenFull::kRefuse);
}

std::optional<InferResult> Stream::Read(std::chrono::microseconds timeout) {
  return state_ ? state_->run()->Read(timeout) : std::nullopt;
}

void Stream::CloseSend() {
  if (state_) state_->run()->CloseSend();
}

Status Stream::Finish(std::chrono::microseconds timeout) {
  return state_ ? state_->run()->Finish(timeout) : NotStarted();
}

void Stream::Cancel() {
  if (state_) state_->run()->Abort({StatusCode::kCancelled, "the stream was cancelled"});
}

Status Stream::Restart() { return state_ ? State(state_)->Start() : NotStarted(); }

void Stream::Detach() { state_ = nullptr; }

bool Stream::running() const { return state_ && !state_->run()->end_status(); }

std::optional<Status> Stream::end_status() const {
  return state_ ? state_->run()->end_status() : NotStarted();
}

}  // namespace parley::client

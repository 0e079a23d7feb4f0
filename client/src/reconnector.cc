#include "reconnector.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

namespace parley::client::internal {

Status CheckReconnectOptions(const std::optional<ReconnectOptions>& options) {
  if (!options || (options->max_attempts > 0 && options->first_delay.count() >= 0 &&
                   options->max_delay >= options->first_delay)) {
    return {};
  }
  return {StatusCode::kInvalidArgument,
          "to reconnect, max_attempts must be at least 1, and first_delay from 0 to max_delay"};
}

Reconnector::Reconnector(const ReconnectOptions& options, const CallOptions& call,
                         std::shared_ptr<StreamRun> run, Task attempt)
    : options_(options), run_(std::move(run)), attempt_(std::move(attempt)) {
  // gRPC would count the timeout anew for each attempt.
  const auto timeout =
      call.timeout.count() != 0 ? call.timeout : run_->core().options().defaults.timeout;
  if (timeout.count() == 0) return;
  run_->RunAfter(Bounded(timeout), [run = run_.get()] {
    run->Abort({StatusCode::kDeadlineExceeded, "the stream has passed its timeout"});
  });
}

void Reconnector::Lost(const Status& cause) {
  loss_ = cause.ok() ? Status(StatusCode::kUnavailable, "the server ended the stream") : cause;
}

void Reconnector::Advance(bool awaits_answers, bool finishing) {
  if (!loss_) return;
  if (!awaits_answers && finishing) return run_->Abort({});
  if (!awaits_answers || scheduled_) return;
  if (attempts_ == options_.max_attempts) {
    return GiveUp("gave up after " + std::to_string(attempts_) + " attempts to reconnect");
  }
  run_->RunAfter(NextDelay(), [this, cause = *loss_] {
    if (options_.on_attempt) options_.on_attempt(cause);
    attempt_();
  });
  scheduled_ = true;
  ++attempts_;
}

std::chrono::microseconds Reconnector::NextDelay() const {
  const std::chrono::microseconds most = Bounded(options_.max_delay);
  std::chrono::microseconds delay = Bounded(options_.first_delay);
  for (int i = 0; i < attempts_ && delay < most && delay.count() > 0; ++i) delay *= 2;
  const int64_t whole = std::min(delay, most).count();
  std::random_device random;
  return std::chrono::microseconds(std::uniform_int_distribution(whole / 2, whole)(random));
}

void Reconnector::Redial(const CallOptions& call, const std::vector<InferRequest>& requests) {
  loss_.reset();
  scheduled_ = false;
  std::vector<StreamRun::Outgoing> encoded;
  for (const InferRequest& request : requests) {
    StatusOr<StreamRun::Outgoing> outgoing = run_->Encode(request);
    if (!outgoing.ok()) return run_->Abort(outgoing.status());
    encoded.push_back(*std::move(outgoing));
  }
  if (Status status = run_->Redial(call, std::move(encoded)); !status.ok()) run_->Abort(status);
}

void Reconnector::GiveUp(const std::string& why) {
  run_->Abort({StatusCode::kUnavailable,
               "the stream is lost (" + loss_.value_or(Status()).message() + "); " + why});
}

}  // namespace parley::client::internal

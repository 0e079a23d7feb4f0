#include "serving/models/speech/headroom.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"

namespace parley::serving {
namespace {

// All in seconds of audio or of time.
constexpr double kLeadIn = 0.3;     // an engine only stores this, until it has enough context
constexpr double kLeastAudio = 10;  // past the lead-ins, for an estimate
constexpr double kLeastMemory = 120;
constexpr double kMemoryForEachStream = 3;
constexpr double kFirstWindow = 0.35;
constexpr double kWindow = 1;
constexpr double kPatience = 1;  // for a stream's next chunk

constexpr double kCreditRate = 1.1;  // of real time, for clocks that drift
constexpr double kVerdictWeight = 1. / 8;

double Seconds(Clock::Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

double Headroom::Now() const { return Seconds(clock_.Now().time_since_epoch()); }

absl::StatusOr<std::unique_ptr<Headroom::Stream>> Headroom::Admit() {
  const double now = Now();
  const std::lock_guard lock(mutex_);
  if (!work_seen_) work_seen_ = options_.live_work();
  if (options_.max_load > 0 && decoded_ >= kLeastAudio) {
    double streams = 0;
    for (const Pace& pace : paces_) {
      if (pace.active_until < now) continue;
      streams += pace.real_time ? static_cast<double>(*pace.real_time) : real_time_share_;
    }
    const double each = work_ / audio_ / options_.workers;
    if (streams >= 1 && (streams + 1) * each > options_.max_load) {
      return absl::UnavailableError(absl::StrFormat(
          "the server is full: %.0f live streams take %.0f%% of its time (--max-load); try again "
          "later",
          streams, 100 * streams * each));
    }
  }
  paces_.push_front({.active_until = now + kPatience});
  return std::make_unique<Stream>(shared_from_this(), paces_.begin(), now);
}

void Headroom::Judge(Pace& pace, bool real_time) {
  if (!pace.real_time)
    real_time_share_ += kVerdictWeight * ((real_time ? 1 : 0) - real_time_share_);
  pace.real_time = real_time;
}

void Headroom::AddAudio(double seconds) {
  const Clock::Duration work = options_.live_work();
  const double memory = std::max(kLeastMemory, kMemoryForEachStream * paces_.size());
  const double kept = std::exp(-seconds / memory);
  work_ = kept * work_ + Seconds(work - *std::exchange(work_seen_, work));
  audio_ = kept * audio_ + seconds;
}

Headroom::Stream::~Stream() {
  const std::lock_guard lock(headroom_->mutex_);
  if (heard_ > 0) headroom_->Judge(*pace_, false);
  headroom_->paces_.erase(pace_);
}

bool Headroom::Stream::Take(double seconds, double waited) {
  const double now = headroom_->Now();
  const double arrived = heard_ > 0 ? std::max(now - waited, arrived_) : now - waited;
  if (heard_ == 0) window_start_ = arrived_ = arrived;
  credit_ =
      std::min(credit_ + kCreditRate * (arrived - std::exchange(arrived_, arrived)), kMaxCredit);
  const bool live = seconds <= credit_;
  if (live) credit_ -= seconds;
  running_ = live ? seconds : 0;
  heard_ += seconds;

  const std::lock_guard lock(headroom_->mutex_);
  pace_->active_until = now + kPatience + std::min(seconds, kMaxCredit);
  const double elapsed = arrived - window_start_;
  const double excess = window_audio_ - 1.25 * elapsed;
  if (elapsed >= (pace_->real_time ? kWindow : kFirstWindow)) {
    headroom_->Judge(*pace_, excess <= 0.1);
    window_start_ = arrived;
    window_audio_ = 0;
  } else if (excess > kWindow) {
    headroom_->Judge(*pace_, false);
  }
  window_audio_ += seconds;
  return live;
}

void Headroom::Stream::Done() {
  const std::lock_guard lock(headroom_->mutex_);
  headroom_->decoded_ += std::clamp(heard_ - kLeadIn, 0., running_);
  headroom_->AddAudio(std::exchange(running_, 0));
}

}  // namespace parley::serving

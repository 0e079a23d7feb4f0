// The threads on which callbacks run. They are not gRPC's, so that a callback may block.
#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace parley::client::internal {

using Task = std::function<void()>;
using Clock = std::chrono::steady_clock;

// Caps a duration, so that adding it to the current time cannot overflow.
template <typename Duration>
std::chrono::microseconds Bounded(Duration duration) {
  constexpr Duration kTenYears = std::chrono::hours(24 * 3650);
  return std::clamp(duration, -kTenYears, kTenYears);
}

// One pool serves the process. It has up to a thread for each CPU, and more while those are stuck.
void Post(Task task);
void PostAfter(std::chrono::microseconds delay, Task task);

// Runs its tasks one at a time, in order. Thread-safe.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  // `group` only names the strand's client to a Waiting.
  explicit Strand(std::shared_ptr<const void> group) : group_(std::move(group)) {}

  void Post(Task task);
  bool IsCurrent() const;
  bool BelongsTo(const void* strand_or_group) const {
    return strand_or_group == this || strand_or_group == group_.get();
  }

 private:
  void Drain();

  const std::shared_ptr<const void> group_;
  std::mutex mutex_;
  std::deque<Task> tasks_;  // guarded by mutex_
  bool scheduled_ = false;  // guarded by mutex_
};

// Announces that this thread is about to wait for the tasks of a strand, or of a group of them.
class Waiting {
 public:
  explicit Waiting(const void* strand_or_group);
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();

  // This thread runs one of those tasks, or one for which they wait in turn.
  bool would_deadlock() const { return would_deadlock_; }

 private:
  const Strand* const running_;
  const void* const awaited_;
  bool would_deadlock_ = false;
};

}  // namespace parley::client::internal

#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>

#include "absl/functional/any_invocable.h"

namespace parley {

// Monotonic time and timers. Thread-safe.
class Clock {
 public:
  using Duration = std::chrono::nanoseconds;
  using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
  using Task = absl::AnyInvocable<void() &&>;

  // Timers order by their time, and then by when they were set.
  struct Timer {
    Time time;
    uint64_t serial = 0;
    auto operator<=>(const Timer&) const = default;
  };

  // The real clock, whose timers share one thread. It is never destroyed.
  static Clock& System();

  virtual ~Clock() = default;

  virtual Time Now() const = 0;

  // Never runs the task before returning. The task must be short, since it delays other timers.
  virtual Timer RunAt(Time time, Task task) = 0;

  // Does not wait: a task that is already being started still runs.
  virtual void Cancel(Timer timer) = 0;
};

// Measures the time since its construction.
class Stopwatch {
 public:
  explicit Stopwatch(const Clock& clock = Clock::System()) : clock_(&clock), start_(clock.Now()) {}

  double seconds() const { return std::chrono::duration<double>(clock_->Now() - start_).count(); }

 private:
  const Clock* clock_;
  Clock::Time start_;
};

// Converts an untrusted count, clamped to ten years so that no time overflows.
inline Clock::Duration FromMicroseconds(uint64_t count) {
  constexpr std::chrono::microseconds kLongest = std::chrono::years(10);
  return std::chrono::microseconds(std::min<uint64_t>(count, kLongest.count()));
}

}  // namespace parley

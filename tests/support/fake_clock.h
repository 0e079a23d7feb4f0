#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "base/clock.h"

namespace parley::test {

// A Clock that moves only when the test says so, and runs its timers on the test's own thread.
class FakeClock final : public Clock {
 public:
  Time Now() const override { return now_; }
  Timer RunAt(Time time, Task task) override {
    return tasks_.emplace(Timer{time, ++serial_}, std::move(task)).first->first;
  }
  void Cancel(Timer timer) override { tasks_.erase(timer); }

  void Advance(Duration duration) {
    const Time end = now_ + duration;
    while (!tasks_.empty() && tasks_.begin()->first.time <= end) {
      auto due = tasks_.extract(tasks_.begin());
      now_ = std::max(now_, due.key().time);
      std::move(due.mapped())();
    }
    now_ = end;
  }

  size_t timers() const { return tasks_.size(); }

 private:
  Time now_;
  uint64_t serial_ = 0;
  std::map<Timer, Task> tasks_;
};

}  // namespace parley::test

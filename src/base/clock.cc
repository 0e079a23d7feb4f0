#include "base/clock.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace parley {
namespace {

class SystemClock final : public Clock {
 public:
  SystemClock() {
    std::thread([this] {
      while (true) Take()();
    }).detach();
  }

  Time Now() const override { return std::chrono::steady_clock::now(); }

  Timer RunAt(Time time, Task task) override {
    const std::lock_guard lock(mutex_);
    const auto added = tasks_.emplace(Timer{time, ++serial_}, std::move(task)).first;
    if (added == tasks_.begin()) wake_.notify_one();
    return added->first;
  }

  void Cancel(Timer timer) override {
    Tasks::node_type cancelled;  // outlives the lock: what the task captured may call the clock
    const std::lock_guard lock(mutex_);
    cancelled = tasks_.extract(timer);
  }

 private:
  using Tasks = std::map<Timer, Task>;

  // Blocks until a task is due.
  Task Take() {
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock, [this] { return !tasks_.empty(); });
      const Time due = tasks_.begin()->first.time;
      if (due <= Now()) return std::move(tasks_.extract(tasks_.begin()).mapped());
      wake_.wait_until(lock, due);
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  Tasks tasks_;          // guarded by mutex_
  uint64_t serial_ = 0;  // guarded by mutex_
};

}  // namespace

Clock& Clock::System() {
  static auto* const clock = new SystemClock;
  return *clock;
}

}  // namespace parley

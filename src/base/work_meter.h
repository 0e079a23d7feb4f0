#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

namespace parley {

// The workers' time that one model's live audio has taken. A task is charged to the meter that was
// current where it was posted, and hands that meter on to the tasks that it posts. Thread-safe.
class WorkMeter {
 public:
  // Makes a meter, or none, current on this thread.
  class Scope {
   public:
    explicit Scope(std::shared_ptr<WorkMeter> meter)
        : outer_(std::exchange(current_, std::move(meter))) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { current_ = std::move(outer_); }

   private:
    std::shared_ptr<WorkMeter> outer_;
  };

  static const std::shared_ptr<WorkMeter>& Current() { return current_; }

  void Add(std::chrono::nanoseconds time) { nanoseconds_ += time.count(); }
  // The seconds since the last call.
  double Take() { return 1e-9 * static_cast<double>(nanoseconds_.exchange(0)); }

 private:
  static inline thread_local std::shared_ptr<WorkMeter> current_;

  std::atomic<int64_t> nanoseconds_ = 0;
};

}  // namespace parley

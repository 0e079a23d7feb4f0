#pragma once

#include <deque>
#include <mutex>
#include <utility>

#include "base/executor.h"

namespace parley::voice {

// Runs short tasks one at a time and in order, on the threads that bring them. A task that comes
// while another runs is left to that one's thread, so none waits, and none is entered twice.
class Strand {
 public:
  void Run(Executor::Task task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (std::exchange(running_, true)) return;
    while (!tasks_.empty()) {
      Executor::Task next = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::exchange(next, nullptr)();
      lock.lock();
    }
    running_ = false;
  }

 private:
  std::mutex mutex_;
  std::deque<Executor::Task> tasks_;  // guarded by mutex_
  bool running_ = false;              // guarded by mutex_
};

}  // namespace parley::voice

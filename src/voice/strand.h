#pragma once

#include <deque>
#include <functional>
#include <memory>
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

// Runs a task on a conversation's strand, or drops it if that is gone. Thread-safe.
using Post = std::function<void(Executor::Task)>;

// Also drops the tasks that come once `owner` is gone, and keeps it alive during the others.
inline Post WhileAlive(Post post, std::weak_ptr<const void> owner) {
  return [post = std::move(post), owner = std::move(owner)](Executor::Task task) {
    post([owner, task = std::move(task)]() mutable {
      if (const auto alive = owner.lock()) std::move(task)();
    });
  };
}

// A callback for any thread, which hands its argument to `act` through `post`.
template <typename Act>
auto Posting(Post post, Act act) {
  return [post = std::move(post), act](auto value) {
    post([act, value = std::move(value)]() mutable { act(std::move(value)); });
  };
}

}  // namespace parley::voice

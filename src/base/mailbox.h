#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace parley {

// An unbounded queue that brings the results of callbacks to one thread. Thread-safe.
template <typename Message>
class Mailbox {
 public:
  void Put(Message message) {
    const std::scoped_lock lock(mutex_);
    messages_.push_back(std::move(message));
    filled_.notify_one();
  }

  // Waits for the next message.
  Message Take() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !messages_.empty(); });
    Message message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Message> messages_;  // guarded by mutex_
};

}  // namespace parley

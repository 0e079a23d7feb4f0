#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "transformer/steps.h"

namespace parley::llm {

// Runs tasks in order, a few at a time and never two with one key. A waiting task that is cancelled
// ends within one step of the running ones. Thread-safe, and its tasks keep it alive.
class StepsQueue : public std::enable_shared_from_this<StepsQueue> {
 public:
  StepsQueue(Executor& executor, const nn::Device& device, size_t max_running)
      : executor_(executor), device_(device), max_running_(max_running) {}

  // `task.cancelled` must not be null. The queue has no limit, so callers bound their own tasks.
  void Add(std::string key, transformer::StepsTask task);

 private:
  struct Entry {
    std::string key;
    transformer::StepsTask task;
  };

  // Starts the waiting tasks that may run, and ends the cancelled ones.
  void Dispatch();
  void Start(std::shared_ptr<Entry> entry);
  transformer::Steps Run(nn::Queue& queue, Entry& entry);

  Executor& executor_;
  const nn::Device& device_;
  const size_t max_running_;
  std::mutex mutex_;  // guards the rest
  std::list<std::shared_ptr<Entry>> waiting_;
  std::set<std::string> running_;
};

}  // namespace parley::llm

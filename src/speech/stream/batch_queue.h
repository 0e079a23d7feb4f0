#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "base/executor.h"

namespace parley::speech {

// Gathers requests into batches, with at most one task for each worker and class. A task takes its
// batch when it starts and never waits for more, so batches grow only with load. A Request has a
// `work_class` and `samples`. Thread-safe.
template <typename Request>
class BatchQueue {
 public:
  explicit BatchQueue(Executor& executor) : executor_(executor) {}
  virtual ~BatchQueue() = default;

  void Submit(Request request) {
    const WorkClass work_class = request.work_class;
    std::unique_lock lock(mutex_);
    Of(work_class).samples += request.samples.size();
    Of(work_class).waiting.push_back(std::move(request));
    LaunchIfNeeded(std::move(lock), work_class);
  }

 protected:
  Executor& executor() const { return executor_; }

  // Posts a task, which calls Take and then End.
  virtual void Launch(WorkClass work_class) = 0;

  // The oldest request, and the next ones while they all have no more than this many samples.
  std::vector<Request> Take(WorkClass work_class, size_t max_samples) {
    std::unique_lock lock(mutex_);
    Class& own = Of(work_class);
    std::vector<Request> batch;
    size_t samples = 0;
    while (!own.waiting.empty() &&
           (batch.empty() || samples + own.waiting.front().samples.size() <= max_samples)) {
      samples += own.waiting.front().samples.size();
      batch.push_back(std::move(own.waiting.front()));
      own.waiting.pop_front();
    }
    own.samples -= samples;
    own.posted = false;
    LaunchIfNeeded(std::move(lock), work_class);
    return batch;
  }

  void End(WorkClass work_class) {
    std::unique_lock lock(mutex_);
    --Of(work_class).tasks;
    LaunchIfNeeded(std::move(lock), work_class);
  }

  size_t WaitingSamples(WorkClass work_class) {
    const std::scoped_lock lock(mutex_);
    return Of(work_class).samples;
  }

  int Tasks(WorkClass work_class) {
    const std::scoped_lock lock(mutex_);
    return Of(work_class).tasks;
  }

 private:
  struct Class {
    std::deque<Request> waiting;
    size_t samples = 0;  // of those
    int tasks = 0;
    bool posted = false;  // one of the tasks has not taken its batch
  };

  Class& Of(WorkClass work_class) { return classes_[static_cast<size_t>(work_class)]; }

  void LaunchIfNeeded(std::unique_lock<std::mutex> lock, WorkClass work_class) {
    Class& own = Of(work_class);
    if (own.waiting.empty() || own.posted || own.tasks >= executor_.concurrency()) return;
    own.posted = true;
    ++own.tasks;
    lock.unlock();
    Launch(work_class);
  }

  Executor& executor_;
  std::mutex mutex_;
  std::array<Class, 3> classes_;
};

}  // namespace parley::speech

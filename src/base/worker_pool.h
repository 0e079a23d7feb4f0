#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "base/executor.h"
#include "base/fair_share.h"

namespace parley {

// An Executor on a fixed set of threads. Destroying it runs the waiting tasks first.
class WorkerPool final : public Executor {
 public:
  // The process's pool, started on first use and never destroyed. See SetWorkerThreads.
  static WorkerPool& Shared();

  // Whether the calling thread is a worker, of any pool.
  static bool OnWorker();

  explicit WorkerPool(int threads);
  ~WorkerPool() override;

  void Post(WorkClass work_class, Task task) override;
  int concurrency() const override { return static_cast<int>(threads_.size()); }
  int spare() const override { return spare_.load(std::memory_order_relaxed); }

  // The time that the finished tasks of a class have taken.
  std::chrono::nanoseconds time_spent(WorkClass work_class) const {
    return std::chrono::nanoseconds(spent_[static_cast<size_t>(work_class)].load());
  }

  // Waits for the running tasks, and starts no others.
  void Halt();

 private:
  void Work();

  std::atomic<int> spare_;
  std::array<std::atomic<int64_t>, 3> spent_{};  // by WorkClass
  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<std::deque<Task>, 3> queues_;  // by WorkClass; guarded by mutex_
  FairShare share_;                         // guarded by mutex_
  bool stopping_ = false;                   // guarded by mutex_
  bool halted_ = false;                     // guarded by mutex_
  int running_ = 0;                         // guarded by mutex_
  std::vector<std::thread> threads_;
};

}  // namespace parley

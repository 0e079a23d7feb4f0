#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/executor.h"
#include "base/fair_share.h"
#include "base/work_meter.h"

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

  // Whether live audio has had a task lately. Work that cannot pause should then leave it a worker.
  bool has_live_audio() const;

  // Waits for the running tasks, and starts no others.
  void Halt();

 private:
  struct Posted {
    Task task;
    std::shared_ptr<WorkMeter> meter;
  };

  void Work();

  std::atomic<int> spare_;
  std::atomic<std::chrono::steady_clock::time_point> live_audio_until_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<std::deque<Posted>, 3> queues_;  // by WorkClass; guarded by mutex_
  FairShare share_;                           // guarded by mutex_
  bool stopping_ = false;                     // guarded by mutex_
  bool halted_ = false;                       // guarded by mutex_
  int running_ = 0;                           // guarded by mutex_
  std::vector<std::thread> threads_;
};

}  // namespace parley

#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "nn/parallel.h"

namespace parley::nn::gpu {

// The threads that stand in for a GPU's. Thread-safe: callers take turns.
class EmulatorThreads final : public Parallel {
 public:
  explicit EmulatorThreads(int count);
  ~EmulatorThreads() override;

  int width() const override { return static_cast<int>(helpers_.size()) + 1; }

 private:
  void Run(int count, Part part, const void* body) override;
  void TakeParts(std::unique_lock<std::mutex>& lock);

  std::mutex turn_;
  std::mutex mutex_;  // guards the rest
  std::condition_variable posted_;
  std::condition_variable finished_;
  Part part_ = nullptr;
  const void* body_ = nullptr;
  int unclaimed_ = 0;
  int unfinished_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace parley::nn::gpu

#pragma once

#include <atomic>
#include <memory>

#include "base/executor.h"
#include "base/work_meter.h"
#include "nn/parallel.h"

namespace parley::transformer {

// Lends the pool's idle workers to one task. An op takes microseconds, so between ops they spin
// instead of sleeping. Each leaves as soon as any other task waits, and no op waits for a worker
// that has not come.
class Team final : public nn::Parallel {
 public:
  Team(Executor& executor, WorkClass work_class) : executor_(executor), work_class_(work_class) {}
  ~Team() override { Dismiss(); }

  // Calls in the idle workers. Cheap if there are none.
  void Recruit();
  void Dismiss() { state_->open = false; }

  int width() const override { return 1 + state_->helpers.load(std::memory_order_relaxed); }

 private:
  struct State {
    bool RunOnePart();

    std::atomic<bool> open = false;
    std::atomic<int> helpers = 0;
    // The op's description is read only by a thread that holds one of its parts.
    alignas(64) std::atomic<int> unclaimed = 0;
    int count = 0;
    Part part = nullptr;
    const void* body = nullptr;
    alignas(64) std::atomic<int> unfinished = 0;
    std::atomic<bool> failed = false;
  };

  // Rethrows std::bad_alloc, the only exception that a part may throw.
  void Run(int count, Part part, const void* body) override;

  Executor& executor_;
  const WorkClass work_class_;
  // Helpers add only their parts to it, since they spin only while the workers have time to spare.
  const std::shared_ptr<WorkMeter> meter_ =
      work_class_ == WorkClass::kLiveAudio ? WorkMeter::Current() : nullptr;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace parley::transformer

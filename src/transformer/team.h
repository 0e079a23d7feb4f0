#pragma once

#include <atomic>
#include <memory>

#include "base/executor.h"
#include "nn/parallel.h"

namespace parley::transformer {

// Lends the pool's idle workers to one task. An op takes microseconds, so between ops they spin
// instead of sleeping. Each leaves as soon as any other task waits, and no op waits for a worker
// that has not come.
class Team final : public nn::Parallel {
 public:
  Team(Executor& executor, WorkClass work_class) : executor_(executor), work_class_(work_class) {}
  ~Team() override { Dismiss(); }

  // Cheap when there is no one to call.
  void Recruit();
  void Dismiss() { board_->open = false; }

  int width() const override { return 1 + board_->present.load(std::memory_order_relaxed); }

 private:
  struct Board {
    bool TakePart();

    std::atomic<bool> open = false;
    std::atomic<int> present = 0;
    // The op's description is read only by a thread that holds one of its parts.
    alignas(64) std::atomic<int> unclaimed = 0;
    int count = 0;
    Part part = nullptr;
    const void* body = nullptr;
    alignas(64) std::atomic<int> unfinished = 0;
    std::atomic<bool> failed = false;
  };

  // Throws std::bad_alloc if a part has thrown, which is all that a part can fail of.
  void Run(int count, Part part, const void* body) override;

  Executor& executor_;
  const WorkClass work_class_;
  const std::shared_ptr<Board> board_ = std::make_shared<Board>();
};

}  // namespace parley::transformer

#pragma once

#include <map>
#include <utility>

#include "base/executor.h"

namespace parley::test {

// An Executor whose tasks run only when the test says so, on the test's own thread.
class ManualExecutor final : public Executor {
 public:
  void Post(WorkClass work_class, Task task) override {
    tasks_.emplace(work_class, std::move(task));
  }
  int concurrency() const override { return 1; }
  // Always busy, so that long work comes in its smallest steps.
  int spare() const override { return -1; }

  bool RunOne() {
    if (tasks_.empty()) return false;
    std::move(tasks_.extract(tasks_.begin()).mapped())();
    return true;
  }
  void RunAll() {
    while (RunOne()) {
    }
  }

 private:
  std::multimap<WorkClass, Task> tasks_;
};

}  // namespace parley::test

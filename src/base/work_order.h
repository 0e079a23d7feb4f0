#pragma once

#include <algorithm>
#include <chrono>

#include "parley/workers.h"

namespace parley {

// Whether files or generation go next. Generation does, but while both wait, files earn a tenth of
// its time, or endless chats would hold a recording for ever. Not thread-safe.
class WorkOrder {
 public:
  bool files_are_due() const { return owed_ >= kLeastTurn; }

  // After each task, with whether those two classes have others waiting.
  void Count(WorkClass ran, std::chrono::nanoseconds took, bool generation_waits, bool files_wait) {
    if (ran == WorkClass::kInteractive && files_wait) owed_ += took / 10;
    if (ran != WorkClass::kFiles) return;
    owed_ = generation_waits ? std::max(owed_ - took, -kMostDebt) : std::chrono::nanoseconds(0);
  }

 private:
  // So that a short answer is not held up at all.
  static constexpr std::chrono::nanoseconds kLeastTurn = std::chrono::milliseconds(20);
  static constexpr std::chrono::nanoseconds kMostDebt = std::chrono::milliseconds(500);

  std::chrono::nanoseconds owed_{0};  // to files
};

}  // namespace parley

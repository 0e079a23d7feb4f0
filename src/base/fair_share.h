#pragma once

#include <algorithm>
#include <chrono>

#include "parley/workers.h"

namespace parley {

// Shares the workers between generation and files. Generation goes first, but while both wait,
// files earn a tenth of its time, so that chats cannot starve a recording. Not thread-safe.
class FairShare {
 public:
  bool files_are_due() const { return owed_ >= kMinTurn; }

  // Accounts for a finished task, given which of the two classes have tasks waiting.
  void Count(WorkClass ran, std::chrono::nanoseconds took, bool generation_waits, bool files_wait) {
    if (ran == WorkClass::kInteractive && files_wait) owed_ += took / 10;
    if (ran != WorkClass::kFiles) return;
    owed_ = generation_waits ? std::max(owed_ - took, -kMaxDebt) : std::chrono::nanoseconds(0);
  }

 private:
  // Files wait until they are owed this much, so that a short answer is never held up.
  static constexpr std::chrono::nanoseconds kMinTurn = std::chrono::milliseconds(20);
  static constexpr std::chrono::nanoseconds kMaxDebt = std::chrono::milliseconds(500);

  std::chrono::nanoseconds owed_{0};  // to files
};

}  // namespace parley

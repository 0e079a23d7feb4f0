// One limit for all that a process keeps in memory.
//
// It measures the process, and does not add up what its parts believe they hold. Caches give way
// first: they stop growing at three quarters of the limit. At the limit, new work is refused, and
// work that has been admitted goes on.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>

#include "absl/status/status.h"
#include "base/clock.h"

namespace parley {

// Thread-safe, and cheap enough to ask for each message.
class MemoryBudget {
 public:
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

  struct Process {
    std::function<size_t()> resident_bytes;
    // Gives the allocator's free memory back to the system.
    std::function<void()> trim;
  };

  // Memory that admitted work may yet take, since a burst grows only after its admission.
  class Claim {
   public:
    Claim(MemoryBudget& budget, size_t bytes) : budget_(budget) { Set(bytes); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { Set(0); }

    void Set(size_t bytes) { budget_.claimed_ += bytes - std::exchange(bytes_, bytes); }

   private:
    MemoryBudget& budget_;
    size_t bytes_ = 0;
  };

  // This process's budget, which has no limit until one is set. It is never destroyed.
  static MemoryBudget& Shared();

  // Nine tenths of what the container or the machine has.
  static size_t DefaultLimit();

  MemoryBudget(Process process, Clock& clock) : process_(std::move(process)), clock_(clock) {}

  void SetLimit(size_t bytes) { limit_ = bytes; }
  size_t limit() const { return limit_; }
  size_t used();

  // For memory that counts against the process without being its own, as files in a tmpfs do.
  void AddExternal(int64_t bytes) { external_ += bytes; }

  // What is neither used nor claimed.
  size_t Room();
  // How much the caches may still grow.
  size_t CacheRoom();

  // UNAVAILABLE unless there is room for new work that may take `bytes`. Before it
  // refuses, it trims, unless trims have lately taken a twentieth of the time.
  absl::Status Admit(size_t bytes = 0);
  // The same for a message that is arriving. Small ones pass, since live streams send those.
  absl::Status AdmitMessage(size_t bytes);
  // How much of a client's input may be queued: `normal`, or less while memory is short.
  size_t QueueBytes(size_t normal);

  // Trims and measures at once, which can take milliseconds.
  void Refresh();

 private:
  size_t cache_limit() const { return limit_ / 4 * 3; }
  // True for one caller in each period.
  bool IsDue(std::atomic<Clock::Time>& next, Clock::Duration period);

  const Process process_;
  Clock& clock_;
  std::atomic<size_t> limit_ = kNoLimit;
  std::atomic<size_t> resident_ = 0;
  std::atomic<int64_t> external_ = 0;
  std::atomic<size_t> claimed_ = 0;
  std::atomic<Clock::Time> next_measurement_;
  std::atomic<Clock::Time> next_trim_;
  std::atomic<Clock::Time> next_urgent_trim_;
};

}  // namespace parley

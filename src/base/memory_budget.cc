#include "base/memory_budget.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "base/container.h"

namespace parley {
namespace {

using namespace std::chrono_literals;

constexpr size_t kSmallMessageBytes = 1 << 20;
constexpr size_t kScarceQueueBytes = 64 << 10;

size_t ResidentBytes() {
  // Kept open, since descriptors may run out along with memory.
  static const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 128> text{};
  size_t all_pages = 0;
  size_t resident_pages = 0;
  if (pread(file, text.data(), text.size() - 1, 0) > 0) {
    std::istringstream(text.data()) >> all_pages >> resident_pages;
  }
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

MemoryBudget& MemoryBudget::Shared() {
  static auto* const budget =
      new MemoryBudget({ResidentBytes, [] { malloc_trim(0); }}, Clock::System());
  return *budget;
}

size_t MemoryBudget::DefaultLimit() {
  const uint64_t machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(machine, ReadContainerLimits().memory_bytes.value_or(machine)) / 10 * 9;
}

bool MemoryBudget::IsDue(std::atomic<Clock::Time>& next, Clock::Duration period) {
  const Clock::Time now = clock_.Now();
  Clock::Time due = next;
  return now >= due && next.compare_exchange_strong(due, now + period);
}

size_t MemoryBudget::used() {
  if (IsDue(next_measurement_, 10ms)) {
    resident_ = process_.resident_bytes();
    // Without a trim, freed memory would keep the server full. It runs on the timer's thread, since
    // the caller may hold a lock or carry live audio.
    if (resident_ + external_ > cache_limit() && IsDue(next_trim_, 1s)) {
      clock_.RunAt(clock_.Now(), [this] { Refresh(); });
    }
  }
  return resident_ + external_;
}

void MemoryBudget::Refresh() {
  process_.trim();
  resident_ = process_.resident_bytes();
}

size_t MemoryBudget::CacheRoom() {
  const size_t most = cache_limit();
  return most - std::min(most, used());
}

size_t MemoryBudget::Room() {
  const size_t most = limit_;
  return most - std::min(most, used() + claimed_);
}

absl::Status MemoryBudget::Admit(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  if (bytes <= Room()) return absl::OkStatus();
  if (const Clock::Time began = clock_.Now(); IsDue(next_urgent_trim_, 1s)) {
    Refresh();
    next_urgent_trim_ = began + std::min<Clock::Duration>(20 * (clock_.Now() - began), 1s);
    if (bytes <= Room()) return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat(
      "the server is short of memory: it uses or has set aside ", (used() + claimed_) >> 20, " of ",
      limit_ >> 20, " MiB (--max-memory-mb); try again later"));
}

absl::Status MemoryBudget::AdmitMessage(size_t bytes) {
  return bytes <= kSmallMessageBytes ? absl::OkStatus() : Admit(bytes);
}

size_t MemoryBudget::QueueBytes(size_t normal) {
  return used() < limit_ ? normal : std::min(normal, kScarceQueueBytes);
}

}  // namespace parley

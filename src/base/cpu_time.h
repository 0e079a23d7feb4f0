#pragma once

#include <chrono>
#include <ctime>

namespace parley {

inline std::chrono::nanoseconds CpuTime(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

inline std::chrono::nanoseconds ThreadCpuTime() { return CpuTime(CLOCK_THREAD_CPUTIME_ID); }
inline std::chrono::nanoseconds ProcessCpuTime() { return CpuTime(CLOCK_PROCESS_CPUTIME_ID); }

}  // namespace parley

#pragma once

#include <chrono>

#include "base/clock.h"

namespace parley::cli {

inline double ToSeconds(std::chrono::duration<double> time) { return time.count(); }

inline Clock::Duration FromSeconds(double seconds) {
  return std::chrono::round<Clock::Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace parley::cli

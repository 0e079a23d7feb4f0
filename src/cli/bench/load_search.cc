#include "cli/bench/load_search.h"

#include <algorithm>

#include "base/status_macros.h"

namespace parley::cli {

absl::StatusOr<int> FindMostStreams(int first, int limit,
                                    absl::FunctionRef<absl::StatusOr<bool>(int streams)> holds) {
  int most_held = 0;
  int least_failed = limit + 1;
  for (int streams = std::min(first, limit);;) {
    PARLEY_ASSIGN_OR_RETURN(const bool held, holds(streams));
    (held ? most_held : least_failed) = streams;
    const bool bracketed = least_failed <= limit;
    const int gap = least_failed - most_held;
    if (gap == 1 || (bracketed && gap <= most_held / 20)) return most_held;
    streams = bracketed ? most_held + gap / 2 : std::min(2 * most_held, limit);
  }
}

}  // namespace parley::cli

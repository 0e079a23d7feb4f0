#include "cli/bench/load_search.h"

#include <algorithm>

#include "base/status_macros.h"

namespace parley::cli {

absl::StatusOr<int> FindMostStreams(int first, int limit,
                                    absl::FunctionRef<absl::StatusOr<bool>(int streams)> passes) {
  int most_passed = 0;
  int least_failed = limit + 1;
  for (int streams = std::min(first, limit);;) {
    PARLEY_ASSIGN_OR_RETURN(const bool passed, passes(streams));
    (passed ? most_passed : least_failed) = streams;
    const bool bracketed = least_failed <= limit;
    const int gap = least_failed - most_passed;
    if (gap == 1 || (bracketed && gap <= most_passed / 20)) return most_passed;
    streams = bracketed ? most_passed + gap / 2 : std::min(2 * most_passed, limit);
  }
}

}  // namespace parley::cli

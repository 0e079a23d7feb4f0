#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace parley::cli {

// The most streams, up to `limit`, for which `passes` was seen to be true; 0 if it fails for one.
// Doubles or halves from `first`, and then bisects to within 5%. No count is tried twice.
absl::StatusOr<int> FindMostStreams(int first, int limit,
                                    absl::FunctionRef<absl::StatusOr<bool>(int streams)> passes);

}  // namespace parley::cli

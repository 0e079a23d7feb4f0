#pragma once

#include "absl/status/status.h"
#include "parley/recognizer.h"

namespace parley::speech {

inline constexpr int kMaxAlternatives = 100;
inline constexpr int kMaxEndpointSilenceMs = 60'000;

// Of the numbers, for any kind of model.
absl::Status CheckRanges(const StreamOptions& options);

}  // namespace parley::speech

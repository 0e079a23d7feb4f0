#pragma once

#include "absl/status/status.h"
#include "parley/recognizer.h"

namespace parley::speech {

// Of the numbers, for any kind of model.
absl::Status CheckRanges(const StreamOptions& options);

}  // namespace parley::speech

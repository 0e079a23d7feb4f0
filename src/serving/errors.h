#pragma once

#include "absl/status/status.h"

namespace parley::serving {

inline absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }
inline absl::Status CallCancelled() { return absl::CancelledError("the call was cancelled"); }

}  // namespace parley::serving

#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace parley::serving {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

inline absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }
inline absl::Status CallCancelled() { return absl::CancelledError("the call was cancelled"); }

}  // namespace parley::serving

#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace parley {

// INVALID_ARGUMENT, with the pieces joined as its message.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace parley

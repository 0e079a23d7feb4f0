// What the library's callers may do in their callbacks.
#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace parley {

// Runs a caller's code. An exception becomes an error that names `what`.
absl::Status RunCallback(std::string_view what, absl::FunctionRef<absl::Status()> callback);

// FAILED_PRECONDITION where waiting could deadlock: in a callback or on a worker thread.
absl::Status CheckMayWait();

}  // namespace parley

#pragma once

#include <exception>
#include <new>

#include "absl/status/status.h"

namespace parley::serving {

inline absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

// The status that `call` returns, or one for the exception that it throws.
template <typename Call>
absl::Status Catch(Call call) noexcept {
  try {
    try {
      return call();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("the server is out of memory; try again later");
    } catch (const std::exception& error) {
      return absl::InternalError(error.what());
    }
  } catch (...) {
    return absl::InternalError("");  // needs no memory
  }
}

}  // namespace parley::serving

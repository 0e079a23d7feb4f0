// Making errors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace parley {

// INVALID_ARGUMENT, with the pieces joined as its message.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

inline absl::Status CheckRange(std::string_view name, int64_t value, int64_t low, int64_t high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return Invalid(name, " is ", value, "; use ", low, " to ", high);
}

inline absl::Status CallCancelled() { return absl::CancelledError("the call was cancelled"); }

inline constexpr std::string_view kBlamePayload = "parley/blame";

// Notes which field of a request an error is about, for protocols that name it apart from the
// message. OK stays OK.
inline absl::Status Blame(std::string_view field, absl::Status status) {
  status.SetPayload(kBlamePayload, absl::Cord(field));
  return status;
}

// Empty if nothing is blamed.
inline std::string BlamedField(const absl::Status& status) {
  return std::string(status.GetPayload(kBlamePayload).value_or(absl::Cord()));
}

}  // namespace parley

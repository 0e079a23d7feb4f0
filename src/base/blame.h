// Which part of a request an error is about, for protocols that name it apart from the message.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace parley {

inline constexpr std::string_view kBlamePayload = "parley/blame";

// OK stays OK.
inline absl::Status Blame(std::string_view part, absl::Status status) {
  status.SetPayload(kBlamePayload, absl::Cord(part));
  return status;
}

// Empty if nothing is blamed.
inline std::string BlamedPart(const absl::Status& status) {
  return std::string(status.GetPayload(kBlamePayload).value_or(absl::Cord()));
}

}  // namespace parley

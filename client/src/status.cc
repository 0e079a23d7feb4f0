#include "parley/client/status.h"

#include <array>
#include <ostream>

namespace parley::client {

std::string_view NameOf(StatusCode code) {
  static constexpr std::array<std::string_view, 17> kNames = {"OK",
                                                              "CANCELLED",
                                                              "UNKNOWN",
                                                              "INVALID_ARGUMENT",
                                                              "DEADLINE_EXCEEDED",
                                                              "NOT_FOUND",
                                                              "ALREADY_EXISTS",
                                                              "PERMISSION_DENIED",
                                                              "RESOURCE_EXHAUSTED",
                                                              "FAILED_PRECONDITION",
                                                              "ABORTED",
                                                              "OUT_OF_RANGE",
                                                              "UNIMPLEMENTED",
                                                              "INTERNAL",
                                                              "UNAVAILABLE",
                                                              "DATA_LOSS",
                                                              "UNAUTHENTICATED"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "UNKNOWN";
}

Status::Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {
  if (ok()) {
    message_.clear();
  } else if (message_.empty()) {
    message_ = NameOf(code);
  }
}

std::string Status::ToString() const {
  std::string name(NameOf(code_));
  if (ok() || message_ == name) return name;
  name += ": ";
  return message_.compare(0, name.size(), name) == 0 ? message_ : name + message_;
}

std::ostream& operator<<(std::ostream& out, StatusCode code) { return out << NameOf(code); }

std::ostream& operator<<(std::ostream& out, const Status& status) {
  return out << status.ToString();
}

}  // namespace parley::client

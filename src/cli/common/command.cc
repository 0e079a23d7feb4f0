#include "cli/common/command.h"

#include <cerrno>
#include <cstdio>

#include "absl/strings/cord.h"

namespace parley::cli {
namespace {

constexpr std::string_view kWrongUsePayload = "parley/wrong-use";

}  // namespace

absl::Status WrongUse(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kWrongUsePayload, absl::Cord());
  return status;
}

bool IsWrongUse(const absl::Status& status) {
  return status.GetPayload(kWrongUsePayload).has_value();
}

absl::Status Print(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
  return absl::OkStatus();
}

}  // namespace parley::cli

#include "triton_backend/errors.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

namespace parley::triton {
namespace {

using absl::StatusCode;

// The first match counts, in either direction.
constexpr auto kCodes = std::to_array<std::pair<Code, StatusCode>>({
    {Code::kUnknown, StatusCode::kUnknown},
    {Code::kInternal, StatusCode::kInternal},
    {Code::kNotFound, StatusCode::kNotFound},
    {Code::kInvalidArgument, StatusCode::kInvalidArgument},
    {Code::kInvalidArgument, StatusCode::kFailedPrecondition},
    {Code::kInvalidArgument, StatusCode::kOutOfRange},
    {Code::kUnavailable, StatusCode::kUnavailable},
    {Code::kUnavailable, StatusCode::kResourceExhausted},
    {Code::kUnsupported, StatusCode::kUnimplemented},
    {Code::kAlreadyExists, StatusCode::kAlreadyExists},
    {Code::kCancelled, StatusCode::kCancelled},
});

}  // namespace

absl::Status ToStatus(Error* error) {
  if (error == nullptr) return absl::OkStatus();
  const std::unique_ptr<Error, void (*)(Error*)> owned(error, TRITONSERVER_ErrorDelete);
  const auto* row =
      std::ranges::find(kCodes, TRITONSERVER_ErrorCode(error), &std::pair<Code, StatusCode>::first);
  return {row == kCodes.end() ? StatusCode::kUnknown : row->second,
          TRITONSERVER_ErrorMessage(error)};
}

Error* ToError(const absl::Status& status) noexcept {
  if (status.ok()) return nullptr;
  const auto* row = std::ranges::find(kCodes, status.code(), &std::pair<Code, StatusCode>::second);
  // Triton's C++ client takes an error with no text for a success.
  const char* text = status.message().empty() ? "the speech engine failed, perhaps out of memory"
                                              : absl::StatusMessageAsCStr(status);
  return TRITONSERVER_ErrorNew(row == kCodes.end() ? Code::kInternal : row->first, text);
}

void Log(LogLevel level, const char* text, std::source_location where) noexcept {
  const int line = static_cast<int>(where.line());
  if (Error* error = TRITONSERVER_LogMessage(level, where.file_name(), line, text)) {
    TRITONSERVER_ErrorDelete(error);
  }
}

bool OkOrLog(Error* error, std::source_location where) noexcept {
  if (error == nullptr) return true;
  Log(LogLevel::kError, TRITONSERVER_ErrorMessage(error), where);
  TRITONSERVER_ErrorDelete(error);
  return false;
}

}  // namespace parley::triton

// Errors and log lines on their way between Parley and Triton.
#pragma once

#include <source_location>

#include "absl/status/status.h"
#include "base/status_macros.h"
#include "triton_backend/abi.h"

namespace parley::triton {

// Converts and deletes the error.
absl::Status ToStatus(Error* error);

// Null for OK. The receiver owns the error.
Error* ToError(const absl::Status& status) noexcept;

void Log(LogLevel level, const char* text,
         std::source_location where = std::source_location::current()) noexcept;

// For a call whose failure nobody else can be told of. Deletes the error.
bool OkOrLog(Error* error, std::source_location where = std::source_location::current()) noexcept;

}  // namespace parley::triton

#define PARLEY_RETURN_IF_TRITON_ERROR(call) PARLEY_RETURN_IF_ERROR(::parley::triton::ToStatus(call))

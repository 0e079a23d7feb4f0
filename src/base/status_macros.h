#pragma once

#include <utility>

#include "absl/status/status.h"

#define PARLEY_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status parley_status = (expression); !parley_status.ok()) { \
      return parley_status;                                               \
    }                                                                     \
  } while (false)

#define PARLEY_JOIN_TOKENS(a, b) a##b
#define PARLEY_JOIN(a, b) PARLEY_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration.
#define PARLEY_ASSIGN_OR_RETURN_VIA(temporary, target, ...) \
  auto temporary = (__VA_ARGS__);                           \
  if (!temporary.ok()) return temporary.status();           \
  target = *std::move(temporary)
// NOLINTEND(bugprone-macro-parentheses)

#define PARLEY_ASSIGN_OR_RETURN(target, ...) \
  PARLEY_ASSIGN_OR_RETURN_VIA(PARLEY_JOIN(parley_result_, __LINE__), target, __VA_ARGS__)

// The bounds on JSON that a client sends.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace parley {

inline constexpr size_t kMaxJsonDepth = 100;
inline constexpr size_t kMaxJsonKeys = 4096;  // in one object
inline constexpr size_t kMaxJsonValues = size_t{1} << 20;

inline absl::Status JsonTooDeep(std::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat(what, " nests deeper than ", kMaxJsonDepth, " levels; flatten it"));
}

}  // namespace parley

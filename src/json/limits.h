// The bounds on JSON that a client sends.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "base/errors.h"

namespace parley {

struct JsonLimits {
  static constexpr size_t kMaxKeys = 4096;  // in one object

  size_t depth = 100;
  size_t values = size_t{1} << 20;
};

inline constexpr size_t kMaxJsonParameterBytes = size_t{1} << 20;

inline absl::Status CheckJsonSize(std::string_view what, size_t bytes,
                                  size_t max_bytes = kMaxJsonParameterBytes) {
  if (bytes <= max_bytes) return absl::OkStatus();
  return Invalid(what, " has ", bytes, " bytes; the limit is ", max_bytes, ", so shorten it");
}

inline absl::Status JsonTooDeep(std::string_view what, const JsonLimits& limits = {}) {
  return Invalid(what, " nests deeper than ", limits.depth, " levels; flatten it");
}

}  // namespace parley

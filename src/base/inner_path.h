#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "absl/strings/ascii.h"

namespace parley {

// Whether the path is relative, and cannot lead out of the folder that it starts from.
inline bool StaysInside(std::string_view path) {
  const std::filesystem::path parts(path);
  return parts.is_relative() && std::ranges::count(parts, "..") == 0 &&
         std::ranges::none_of(path, absl::ascii_iscntrl);
}

}  // namespace parley

// The files of --phrases and --boost. Errors name the file, and the line where there is one.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::cli {

inline constexpr float kDefaultBoost = 3;

// A phrase a line, or a JSON list.
absl::StatusOr<std::vector<std::string>> ReadPhrases(const std::filesystem::path& path);

// A phrase a line, each with an optional weight after it; or a JSON object of weights, or list.
absl::StatusOr<std::map<std::string, float>> ReadBoosts(const std::filesystem::path& path);

}  // namespace parley::cli

#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/common/inputs.h"

namespace parley::cli {

// The reference transcript of each input, where the file has them. Its lines are a key and then
// words, as in Kaldi's `text`. For a single input, it may also be the words alone.
absl::StatusOr<std::vector<std::optional<std::string>>> ReadReferences(
    const std::filesystem::path& path, std::span<const Input> inputs);

}  // namespace parley::cli

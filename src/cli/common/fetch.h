#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::cli {

// The folder of a SOURCE. A first use downloads the model, with progress on standard error.
absl::StatusOr<std::filesystem::path> FetchModel(std::string_view source);

}  // namespace parley::cli

// The syntax of a model's config: config.pbtxt, or the same as JSON.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace inference {
class ModelConfig;
}  // namespace inference

namespace parley::serving {

using ConfigPtr = std::shared_ptr<const inference::ModelConfig>;

absl::StatusOr<ConfigPtr> ReadConfigFile(const std::filesystem::path& path);
absl::StatusOr<ConfigPtr> ParseConfigJson(std::string_view json);

// Every value and empty message that is set, by a path such as "input.reshape.shape". Sorted, and
// each once.
std::vector<std::string> ListSettings(const inference::ModelConfig& config);

}  // namespace parley::serving

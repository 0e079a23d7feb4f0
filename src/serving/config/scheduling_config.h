#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "serving/config/config_file.h"
#include "serving/config_issues.h"
#include "serving/model.h"

namespace parley::serving {

// Reads dynamic_batching and sequence_batching into the spec.
void ReadScheduling(const inference::ModelConfig& config, ModelSpec& spec, ConfigIssues& issues);

Shape ReadDims(std::span<const int64_t> sizes, std::string_view field, ConfigIssues& issues);

}  // namespace parley::serving

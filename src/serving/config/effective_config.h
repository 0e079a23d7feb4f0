#pragma once

#include "serving/config/config_file.h"
#include "serving/model.h"

namespace parley::serving {

// The model's config, if it has one, completed with what is in effect. `max_sequences` is the
// server's limit.
void DescribeConfig(const ModelSpec& spec, int max_sequences, inference::ModelConfig& config);

}  // namespace parley::serving

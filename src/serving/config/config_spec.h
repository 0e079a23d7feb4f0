// The meaning of a model's config, as far as that does not depend on its back end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "serving/backend.h"
#include "serving/config/config_file.h"
#include "serving/config_issues.h"
#include "serving/model.h"

namespace parley::serving {

ModelSpec ReadSpec(const inference::ModelConfig& config, const std::string& name,
                   ConfigIssues& issues);

// Gives the spec its back end, and reports each setting that the back end does not act on.
void AssignBackend(const inference::ModelConfig& config, const Backend& backend, ModelSpec& spec,
                   ConfigIssues& issues);

// The `present` versions that the version policy serves, lowest first.
std::vector<int64_t> ChooseVersions(const inference::ModelConfig& config,
                                    std::vector<int64_t> present, ConfigIssues& issues);

}  // namespace parley::serving

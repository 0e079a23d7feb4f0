#pragma once

#include <string_view>

#include "serving/findings.h"
#include "serving/model.h"

namespace parley::serving {

// Reads a config's instance_group, as a JSON list, into the spec's devices and instances. Gives the
// number of instances that Triton itself would make.
int ReadInstanceGroups(std::string_view json, ModelSpec& spec, Findings& findings);

}  // namespace parley::serving

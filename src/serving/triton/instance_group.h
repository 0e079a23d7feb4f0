#pragma once

#include <string_view>

#include "parley/device.h"
#include "serving/config_issues.h"
#include "serving/model.h"

namespace parley::serving {

// Reads a config's instance_group, as a JSON list, into the spec's devices and instances. Gives the
// number of instances that Triton itself would make.
int ReadInstanceGroups(std::string_view json, ModelSpec& spec, ConfigIssues& issues);

// The device of a model, in a server that was started with `usual`. A config can keep a model on
// the CPU or choose among the GPUs, but only the operator can turn GPUs on.
DeviceId ChooseDevice(const ModelSpec& spec, DeviceId usual, ConfigIssues& issues);

}  // namespace parley::serving

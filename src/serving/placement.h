#pragma once

#include "parley/device.h"
#include "serving/findings.h"
#include "serving/model.h"

namespace parley::serving {

// The device of a model, in a server that was started with `usual`. A config can keep a model on
// the CPU or choose among the GPUs, but only the operator can turn GPUs on.
DeviceId ChooseDevice(const ModelSpec& spec, DeviceId usual, Findings& findings);

}  // namespace parley::serving

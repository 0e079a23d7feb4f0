#pragma once

#include "nn/device.h"

namespace parley::nn {

// Runs each op on the calling thread, before the call returns.
const Device& CpuDevice();

}  // namespace parley::nn

#pragma once

#include "nn/device.h"

namespace parley::check {

// nn's ops as plain loops, with no regard for speed. It keeps everything in fp32.
const nn::Device& PlainDevice();

}  // namespace parley::check

#pragma once

#include <span>
#include <vector>

#include "values.h"

namespace parley::python {

// Of a NumPy array or the like, in the 16-bit range. Raises unless it is plainly one channel.
std::vector<float> SamplesOf(nb::handle array);
// As floats within ±1.
nb::bytes FloatBytes(std::span<const float> samples);

void BindAudio(nb::module_& module);

}  // namespace parley::python

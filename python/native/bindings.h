#pragma once

#include "parley/device.h"
#include "parley/precision.h"
#include "values.h"

namespace parley::python {

void TakeHardware(Keywords& keywords, DeviceId& device, Precision& precision);

void BindRecognition(nb::module_& module);
void BindGeneration(nb::module_& module);
void BindSynthesis(nb::module_& module);

}  // namespace parley::python

#pragma once

#include "frontend/metrics/exposition.h"

namespace parley::frontend {

// The metrics of the machine and of this process. One that /proc does not tell is left out.
// Thread-safe.
void AddMachineMetrics(Exposition& out);

}  // namespace parley::frontend

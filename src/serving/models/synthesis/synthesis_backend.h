#pragma once

#include "serving/backend.h"

namespace parley::serving {

// The back end "piper". `idle_limit` is for a model whose config sets none.
Backend SynthesisBackend(Clock::Duration idle_limit);

}  // namespace parley::serving

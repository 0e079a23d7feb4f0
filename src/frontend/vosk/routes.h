// The WebSocket of vosk-server.
#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

// Serves every path, so it needs a port of its own. `sample_rate` is for clients that name none.
void AddVoskRoutes(Router& router, int sample_rate);

}  // namespace parley::frontend

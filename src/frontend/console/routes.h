// The console in the browser: its files, and the WebSocket that it speaks into.
#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

void AddConsoleRoutes(Router& router);

}  // namespace parley::frontend

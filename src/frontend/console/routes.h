// The console in the browser: its files, and the WebSocket that it speaks into.
#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

// A WebSocket that carries one sequence of a speech or voice model.
void AddStreamRoute(Router& router);

// The files, and the stream route.
void AddConsoleRoutes(Router& router);

}  // namespace parley::frontend

// The console in the browser: its files, and the routes that only it uses.
#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

// A WebSocket that carries one sequence of a speech or voice model.
void AddStreamRoute(Router& router);
void AddFileRoute(Router& router);
void AddExportRoute(Router& router);

// The files, and those routes.
void AddConsoleRoutes(Router& router);

}  // namespace parley::frontend

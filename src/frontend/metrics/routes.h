#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

// GET /metrics, in Prometheus's text format.
void AddMetricsRoutes(Router& router, Access access);

}  // namespace parley::frontend

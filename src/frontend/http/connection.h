#pragma once

#include "frontend/common/site.h"
#include "frontend/common/transport.h"
#include "frontend/http/origins.h"
#include "frontend/http/router.h"

namespace parley::frontend {

// HTTP/1.1 with these routes. `site` outlives the connections.
Protocol HttpProtocol(const Site& site, Router router, Origins origins);

}  // namespace parley::frontend

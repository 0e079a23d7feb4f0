#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

// OpenAI's audio API, and its shape of errors for every path under /v1/.
void AddOpenAiRoutes(Router& router);

}  // namespace parley::frontend

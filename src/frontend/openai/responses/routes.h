// OpenAI's Responses API.
#pragma once

#include "frontend/http/router.h"
#include "frontend/openai/responses/store.h"

namespace parley::frontend::openai {

void AddResponseRoutes(Router& router, const StoreLimits& limits);

}  // namespace parley::frontend::openai

#pragma once

#include "frontend/http/router.h"

namespace parley::frontend {

// OpenAI's list of models, its chat completions and its plain completions.
void AddOpenAiTextRoutes(Router& router);

}  // namespace parley::frontend

#include "frontend/openai/routes.h"

#include "frontend/openai/errors.h"

namespace parley::frontend {

void AddOpenAiRoutes(Router& router) { router.SetErrorFormat("/v1/", openai::ErrorJson); }

}  // namespace parley::frontend

#pragma once

#include <memory>

#include "frontend/http/router.h"
#include "frontend/openai/responses/store.h"

namespace parley::frontend::openai {

// Answers POST /v1/responses.
void CreateResponse(const std::shared_ptr<ResponseStore>& store, const Exchange& exchange);

}  // namespace parley::frontend::openai

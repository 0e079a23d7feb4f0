#pragma once

#include "frontend/http/router.h"
#include "frontend/openai/text/read_request.h"

namespace parley::frontend::openai {

// Reads the exchange's body, and answers it.
void Complete(const Exchange& exchange, TextApi api);

}  // namespace parley::frontend::openai

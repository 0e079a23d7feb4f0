// GET /v1/realtime: a WebSocket that transcribes live audio.
#pragma once

#include "frontend/http/router.h"

namespace parley::frontend::openai {

void ServeRealtime(const Exchange& exchange);

}  // namespace parley::frontend::openai

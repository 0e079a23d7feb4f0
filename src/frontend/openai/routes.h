// OpenAI's API, under /v1/.
#pragma once

#include "frontend/http/router.h"
#include "frontend/openai/errors.h"

namespace parley::frontend {
namespace openai {

void AddModelRoutes(Router& router);
void AddCompletionRoutes(Router& router);
void AddEmbeddingRoute(Router& router);
void AddRecordingRoutes(Router& router);
void AddSpeechRoute(Router& router);
void AddRealtimeRoute(Router& router);

}  // namespace openai

inline void AddOpenAiRoutes(Router& router) {
  router.SetErrorFormat("/v1/", openai::ErrorJson);
  openai::AddModelRoutes(router);
  openai::AddCompletionRoutes(router);
  openai::AddEmbeddingRoute(router);
  openai::AddRecordingRoutes(router);
  openai::AddSpeechRoute(router);
  openai::AddRealtimeRoute(router);
}

}  // namespace parley::frontend

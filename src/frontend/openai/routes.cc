#include "frontend/openai/routes.h"

#include <memory>

#include "frontend/openai/audio/realtime.h"
#include "frontend/openai/audio/recordings.h"
#include "frontend/openai/errors.h"

namespace parley::frontend {

void AddOpenAiRoutes(Router& router) {
  router.SetErrorFormat("/v1/", openai::ErrorJson);
  const auto uploaded = std::make_shared<serving::UploadedBytes>(0);
  router.Add("POST", "/v1/audio/transcriptions", [uploaded](const Exchange& exchange) {
    openai::ServeRecording(exchange, openai::Task::kTranscribe, uploaded);
  });
  router.Add("POST", "/v1/audio/translations", [uploaded](const Exchange& exchange) {
    openai::ServeRecording(exchange, openai::Task::kTranslate, uploaded);
  });
  router.Add("GET", "/v1/realtime", openai::ServeRealtime);
}

}  // namespace parley::frontend

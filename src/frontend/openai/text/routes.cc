#include "frontend/openai/text/routes.h"

#include <ctime>

#include "frontend/openai/text/completion.h"
#include "frontend/openai/text/model_list.h"

namespace parley::frontend {

void AddOpenAiTextRoutes(Router& router) {
  using openai::TextApi;
  const std::time_t started = std::time(nullptr);
  router.Add("GET", "/v1/models",
             [started](const Exchange& exchange) { openai::ListModels(*exchange, started); });
  router.Add("GET", "/v1/models/{model}",
             [started](const Exchange& exchange) { openai::DescribeModel(*exchange, started); });
  router.Add("POST", "/v1/chat/completions",
             [](const Exchange& exchange) { openai::Complete(exchange, TextApi::kChat); });
  router.Add("POST", "/v1/completions",
             [](const Exchange& exchange) { openai::Complete(exchange, TextApi::kPlain); });
}

}  // namespace parley::frontend

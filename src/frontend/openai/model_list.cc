// The list of models, and each model's entry in it.
#include <ctime>
#include <string>

#include "absl/strings/str_cat.h"
#include "frontend/common/models.h"
#include "frontend/openai/routes.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

// The members of a model's object.
std::string ModelMembers(const serving::Model& model, std::time_t created) {
  const serving::Capabilities can = model.capabilities();
  const std::string json =
      absl::StrCat(R"("id":)", JsonString(model.spec().name), R"(,"object":"model","created":)",
                   created, R"(,"owned_by":"parley","kind":")", KindName(can.takes),
                   R"(","backend":)", JsonString(model.spec().backend), R"(,"inputs":)");
  using enum serving::RequestKind;
  if (can.takes == kInference) return json + "[]";
  if (can.takes == kSynthesis || can.takes == kEmbedding) return json + R"(["text"])";
  if (can.recognizer != nullptr) {
    return absl::StrCat(json, R"(["audio"],"languages":)", JsonStrings(can.recognizer->languages),
                        R"(,"translates":)", can.recognizer->translates ? "true" : "false");
  }
  if (can.engine == nullptr)
    return absl::StrCat(json, R"(["audio"],"speaks":)", can.speaks ? "true" : "false");
  const EngineInfo& info = can.engine->info();
  return absl::StrCat(json, R"(["text")", info.takes_images ? R"(,"image")" : "",
                      info.takes_audio ? R"(,"audio")" : "", R"(],"context_length":)",
                      info.context_length);
}

}  // namespace

void AddModelRoutes(Router& router) {
  // The server's start stands for every model's date.
  const auto members = [started = std::time(nullptr)](const serving::ModelHandle& model) {
    return ModelMembers(*model, started);
  };
  router.Add("GET", "/v1/models", [members](const Exchange& exchange) {
    const std::string list = JsonObjects(LatestModels(exchange->site()), members);
    exchange->Respond({.body = absl::StrCat(R"({"object":"list","data":)", list, "}")});
  });
  router.Add("GET", "/v1/models/{model}", [members](const Exchange& exchange) {
    const auto model = exchange->service().models.Find(exchange->request().Capture("model"), "");
    if (model.ok()) return exchange->Respond({.body = absl::StrCat("{", members(*model), "}")});
    exchange->Fail(ModelError(absl::NotFoundError(model.status().message())));
  });
}

}  // namespace parley::frontend::openai

#include "frontend/openai/text/model_list.h"

#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "frontend/common/models.h"
#include "frontend/openai/errors.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

std::string ModelJson(const serving::Model& model, std::time_t created) {
  const serving::ModelSpec& spec = model.spec();
  const serving::Capabilities can = model.capabilities();
  std::string json = R"({"id":)";
  AppendJsonString(spec.name, json);
  absl::StrAppend(&json, R"(,"object":"model","created":)", created,
                  R"(,"owned_by":"parley","kind":")", KindName(can.takes), R"(","backend":)");
  AppendJsonString(spec.backend, json);
  if (can.engine != nullptr) {
    const EngineInfo& info = can.engine->info();
    return absl::StrCat(json, R"(,"inputs":["text")", info.takes_images ? R"(,"image")" : "",
                        info.takes_audio ? R"(,"audio")" : "", R"(],"context_length":)",
                        info.context_length, "}");
  }
  return absl::StrCat(json, R"(,"inputs":)",
                      can.takes == serving::RequestKind::kInference ? "[]" : R"(["audio"])", "}");
}

}  // namespace

void ListModels(HttpExchange& exchange, std::time_t created) {
  std::map<std::string, serving::ModelHandle> highest;
  for (const serving::ModelHandle& model : exchange.service().models.All()) {
    highest[model->spec().name] = model;
  }
  std::string json = R"({"object":"list","data":[)";
  for (const auto& [name, model] : highest) {
    absl::StrAppend(&json, json.back() == '[' ? "" : ",", ModelJson(*model, created));
  }
  exchange.Respond({.body = json + "]}"});
}

void DescribeModel(HttpExchange& exchange, std::time_t created) {
  const auto model = exchange.service().models.Find(exchange.request().Capture("model"), "");
  if (!model.ok()) return exchange.Fail(ModelError(absl::NotFoundError(model.status().message())));
  exchange.Respond({.body = ModelJson(**model, created)});
}

}  // namespace parley::frontend::openai

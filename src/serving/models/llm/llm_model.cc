#include "serving/models/llm/llm_model.h"

#include "base/status_macros.h"
#include "serving/models/llm/llm_sequence.h"

namespace parley::serving {

absl::StatusOr<std::shared_ptr<LlmModel>> LlmModel::Load(ModelSpec spec, const Loader& loader,
                                                         LlmModelOptions options,
                                                         Executor& executor) {
  if (!spec.idle_limit) spec.idle_limit = options.idle_limit;
  auto statistics = std::make_shared<Statistics>();
  statistics->Update([](Readings& all) { all.language.emplace(); });
  options.engine.on_step = [statistics](const StepReport& step) {
    statistics->AddBatch({.infer = step.time, .items = step.sequences});
    statistics->Update([&](Readings& all) { all.language->cached_tokens = step.cached_tokens; });
  };
  PARLEY_ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine, loader(options.engine));
  statistics->Update([&](Readings& all) {
    all.language->cache_tokens = engine->info().cache_tokens;
    all.language->bytes_per_token = engine->info().cache_bytes_per_token;
  });
  return std::make_shared<LlmModel>(std::move(spec), std::move(statistics), std::move(engine),
                                    std::move(options), executor);
}

std::shared_ptr<Sequence> LlmModel::NewSequence() {
  return std::make_shared<LlmSequence>(shared_from_this());
}

}  // namespace parley::serving

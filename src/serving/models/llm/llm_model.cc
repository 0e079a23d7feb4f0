#include "serving/models/llm/llm_model.h"

#include <utility>

#include "base/status_macros.h"
#include "serving/models/llm/llm_sequence.h"
#include "serving/models/llm/metered_engine.h"

namespace parley::serving {

absl::StatusOr<std::shared_ptr<LlmModel>> LlmModel::Load(ModelSpec spec, const Loader& loader,
                                                         LlmModelOptions options,
                                                         Executor& executor) {
  if (!spec.idle_limit) spec.idle_limit = options.idle_limit;
  auto statistics = std::make_shared<Statistics>();
  auto meter = std::make_shared<Meter>(Readings{.language = LanguageReadings()});
  options.engine.on_step = [statistics, meter](const StepReport& step) {
    statistics->AddBatch({.infer = step.time, .items = step.sequences});
    meter->Update([&](Readings& all) { all.language->cached_tokens = step.cached_tokens; });
  };
  PARLEY_ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine, loader(options.engine));
  return std::make_shared<LlmModel>(std::move(spec), std::move(statistics), std::move(meter),
                                    std::move(engine), std::move(options), executor);
}

LlmModel::LlmModel(ModelSpec spec, std::shared_ptr<Statistics> statistics,
                   std::shared_ptr<Meter> meter, std::unique_ptr<Engine> engine,
                   LlmModelOptions options, Executor& executor)
    : MeteredModel(std::move(spec), std::move(statistics), meter),
      engine_(WithMeter(std::move(engine), std::move(meter))),
      options_(std::move(options)),
      executor_(executor) {}

std::shared_ptr<Sequence> LlmModel::NewSequence() {
  return std::make_shared<LlmSequence>(shared_from_this());
}

Intent LlmModel::IntentOf(const Request& request) const {
  const auto& generation = std::get<Generation>(request.body);
  return {.interrupts = generation.op == Generation::Op::kCancel, .source = generation.source};
}

}  // namespace parley::serving

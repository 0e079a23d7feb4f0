#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "base/executor.h"
#include "parley/engine.h"
#include "serving/model.h"

namespace parley::serving {

struct LlmModelOptions {
  EngineOptions engine;
  Speculation speculation = Speculation::kAuto;
  // For a model whose config sets no idle limit.
  Clock::Duration idle_limit = std::chrono::minutes(30);
  // A carrier with more than this waiting to be read gets no new work done.
  size_t max_unsent_bytes = size_t{64} << 20;
};

// A served Engine. A sequence is a Session.
class LlmModel final : public Model, public std::enable_shared_from_this<LlmModel> {
 public:
  using Loader = std::function<absl::StatusOr<std::unique_ptr<Engine>>(const EngineOptions&)>;

  static absl::StatusOr<std::shared_ptr<LlmModel>> Load(ModelSpec spec, const Loader& loader,
                                                        LlmModelOptions options,
                                                        Executor& executor);

  LlmModel(ModelSpec spec, std::shared_ptr<Statistics> statistics, std::unique_ptr<Engine> engine,
           LlmModelOptions options, Executor& executor)
      : Model(std::move(spec), std::move(statistics)),
        engine_(std::move(engine)),
        options_(std::move(options)),
        executor_(executor) {}

  Capabilities capabilities() const override {
    return {.takes = RequestKind::kGeneration, .engine = engine_.get()};
  }
  std::shared_ptr<Sequence> NewSequence() override;

  Engine& engine() const { return *engine_; }
  const LlmModelOptions& options() const { return options_; }
  Executor& executor() const { return executor_; }

 private:
  const std::unique_ptr<Engine> engine_;
  const LlmModelOptions options_;
  Executor& executor_;
};

}  // namespace parley::serving

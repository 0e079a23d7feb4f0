#include "serving/batching/batched_model.h"

#include <utility>

#include "serving/batching/stateful_sequence.h"

namespace parley::serving {
namespace {

// Without sequences there is no state, so the model itself serves as every request's Sequence.
class BatchedModel final : public Model,
                           public Sequence,
                           public std::enable_shared_from_this<BatchedModel> {
 public:
  BatchedModel(const BatchRunner& runner, std::vector<Tensor> initial_state,
               const BatchedModelOptions& options)
      : Model(runner.spec, runner.statistics),
        initial_state_(std::move(initial_state)),
        batcher_(std::make_shared<DynamicBatcher>(runner.spec, options.limits, runner,
                                                  *options.executor, *options.clock)) {}

  std::shared_ptr<Sequence> NewSequence() override {
    if (!spec().has_sequences) return shared_from_this();
    return std::make_shared<StatefulSequence>(shared_from_this(), *batcher_, initial_state_);
  }

  void Run(Request request, Reply reply) override {
    batcher_->Submit(std::move(request), std::move(reply));
  }
  void Cancel() override {}

 private:
  const std::vector<Tensor> initial_state_;
  const std::shared_ptr<DynamicBatcher> batcher_;
};

}  // namespace

ModelHandle MakeBatchedModel(ModelSpec spec, Compute compute, std::vector<Tensor> initial_state,
                             const BatchedModelOptions& options) {
  spec.decoupled = false;
  if (spec.has_sequences && !spec.idle_limit) spec.idle_limit = options.idle_limit;
  const BatchRunner runner{.spec = std::move(spec),
                           .compute = std::move(compute),
                           .statistics = std::make_shared<Statistics>(),
                           .clock = options.clock};
  return std::make_shared<BatchedModel>(runner, std::move(initial_state), options);
}

}  // namespace parley::serving

#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "base/executor.h"
#include "serving/batching/batch_runner.h"
#include "serving/batching/dynamic_batcher.h"
#include "serving/model.h"

namespace parley::serving {

struct BatchedModelOptions {
  QueueLimits limits;
  // For a model with sequences whose spec sets none.
  Clock::Duration idle_limit = std::chrono::seconds(60);
  Executor* executor = nullptr;
  Clock* clock = &Clock::System();
};

// An ordinary model: a function of whole tensors, behind a DynamicBatcher. If its spec has
// sequences, the function also gets the control inputs and the state, which starts as
// `initial_state`.
ModelHandle MakeBatchedModel(ModelSpec spec, Compute compute, std::vector<Tensor> initial_state,
                             const BatchedModelOptions& options);

}  // namespace parley::serving

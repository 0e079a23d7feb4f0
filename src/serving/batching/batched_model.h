#pragma once

#include <vector>

#include "base/clock.h"
#include "base/executor.h"
#include "serving/batching/batch_runner.h"
#include "serving/batching/dynamic_batcher.h"
#include "serving/model.h"

namespace parley::serving {

struct BatchedModelOptions {
  QueueLimits limits;
  Clock::Duration idle_limit = kDefaultIdleLimit;
  Executor* executor = nullptr;
  Clock* clock = &Clock::System();
};

// A tensor model: a function of whole tensors, behind a DynamicBatcher. If its spec has
// sequences, the function also gets the control inputs and the state, which starts as
// `initial_state`.
ModelHandle MakeBatchedModel(ModelSpec spec, Compute compute, std::vector<Tensor> initial_state,
                             const BatchedModelOptions& options);

}  // namespace parley::serving

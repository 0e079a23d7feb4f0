// Sequences of a tensor model: its control inputs, and the state that the server keeps for it.
#pragma once

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/batching/dynamic_batcher.h"
#include "serving/model.h"

namespace parley::serving {

// A tensor for each of the spec's states. Their files lie in `folder`/initial_state.
absl::StatusOr<std::vector<Tensor>> MakeInitialState(const ModelSpec& spec,
                                                     const std::filesystem::path& folder);

class StatefulSequence final : public Sequence,
                               public std::enable_shared_from_this<StatefulSequence> {
 public:
  // The batcher and the initial state belong to the model.
  StatefulSequence(ModelHandle model, DynamicBatcher& batcher,
                   const std::vector<Tensor>& initial_state)
      : model_(std::move(model)), batcher_(batcher), initial_state_(initial_state) {}

  void Run(Request request, Reply reply) override;
  // The batcher drops the requests of a lost carrier by itself.
  void Cancel() override {}

 private:
  // Keeps the new state, and leaves the first `wanted` outputs.
  void TakeState(Response& response, size_t wanted);

  const ModelHandle model_;
  DynamicBatcher& batcher_;
  const std::vector<Tensor>& initial_state_;
  std::vector<Tensor> state_;  // empty until a request has succeeded
};

}  // namespace parley::serving

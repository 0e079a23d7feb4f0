// Inference requests, from the protocol's message to plain values.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "serving/model.h"
#include "serving/shared_memory.h"
#include "serving/triton/infer.h"

namespace inference {
class ModelInferRequest;
}  // namespace inference

namespace parley::frontend {

inline constexpr int kMaxListSize = 1024;  // of a request's inputs, outputs or parameters

// What the responses to a request repeat from it.
struct Echo {
  std::string id;
  serving::ModelHandle model;  // null if the request named none that exists
  bool empty_final = false;    // send a response that is nothing but the final flag
};

// How much a request may read from shared memory, and the flag that says so.
struct SharedInputs {
  const serving::SharedMemory& memory;
  size_t max_bytes;
  std::string_view flag;
};

// Finds the model for a request whose sequence fields are set.
using RouteRequest =
    absl::FunctionRef<absl::StatusOr<serving::ModelHandle>(const serving::InferRequest&)>;

// Called only for a request that has a sequence id.
using IdentifyClient = absl::FunctionRef<absl::StatusOr<serving::ClientId>()>;

// Takes the tensors out of `message`. Faults go into the request's `defect`, and first of all
// `fault`, which says why the message is incomplete.
serving::InferRequest DecodeMessage(inference::ModelInferRequest& message,
                                    const absl::Status& fault, IdentifyClient identify,
                                    RouteRequest route, const SharedInputs& shared, Echo& echo);

}  // namespace parley::frontend

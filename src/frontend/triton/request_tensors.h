#pragma once

#include "absl/status/status.h"
#include "frontend/triton/requests.h"

namespace parley::frontend {

// Fills in the inputs, whether raw, typed or shared, and the outputs that are asked for. Moves the
// raw ones out of `message`.
absl::Status DecodeTensors(inference::ModelInferRequest& message, const SharedInputs& shared_inputs,
                           serving::InferRequest& request);

}  // namespace parley::frontend

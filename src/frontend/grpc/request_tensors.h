#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "serving/request.h"
#include "serving/shared_memory.h"

namespace inference {
class ModelInferRequest;
}  // namespace inference

namespace parley::frontend {

// Fills in the inputs, whether raw, typed or shared, and the outputs that are asked for. Moves the
// raw ones out of `message`.
absl::Status DecodeTensors(inference::ModelInferRequest& message,
                           const serving::SharedMemory& shared_memory, size_t max_shared_bytes,
                           serving::Request& request);

}  // namespace parley::frontend

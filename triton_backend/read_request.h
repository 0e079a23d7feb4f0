// Copies out of Triton's requests, so that nothing points into them.
#pragma once

#include "absl/status/statusor.h"
#include "serving/triton/infer.h"
#include "triton_backend/abi.h"
#include "triton_backend/config.h"

namespace parley::triton {

// Fills in the sequence id and the flags.
absl::Status ReadSequence(Request* from, serving::InferRequest& request);

// Whether the sequence batcher made the request up, to fill a gap in a batch or to warm up.
absl::StatusOr<bool> IsFiller(Request* from, const serving::InferRequest& request,
                              const Scheduling& scheduling);

// Fills in the inputs other than controls, the names of the outputs, and the parameters.
absl::Status ReadContents(Request* from, const Scheduling& scheduling,
                          serving::InferRequest& request);

}  // namespace parley::triton

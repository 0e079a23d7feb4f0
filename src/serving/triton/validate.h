#pragma once

#include "absl/status/status.h"
#include "serving/model.h"
#include "serving/triton/infer.h"

namespace parley::serving {

// Checks the names, types, shapes and sizes of a request's tensors against the model's, and that
// the outputs can take the forms that it asks for.
absl::Status Validate(const ModelSpec& model, const InferRequest& request);

}  // namespace parley::serving

#pragma once

#include "absl/status/status.h"
#include "serving/model.h"
#include "serving/request.h"

namespace parley::serving {

// Checks the names, types, shapes and sizes of a request's tensors against the model's.
absl::Status Validate(const ModelSpec& model, const Request& request);

// The names of the tensors, with commas between them.
std::string NamesOf(const std::vector<TensorSpec>& tensors);

}  // namespace parley::serving

#pragma once

#include "absl/status/status.h"
#include "serving/model.h"
#include "serving/request.h"

namespace parley::serving {

// Checks the names, types, shapes and sizes of a request's tensors against the model's.
absl::Status Validate(const ModelSpec& model, const Request& request);

// Checks that the outputs can take the forms that the request asks for.
absl::Status CheckDeliveries(const ModelSpec& model, const Request& request);

// In `dims`, -1 is any size.
bool ShapeFits(const Shape& shape, const Shape& dims);

// The names of the tensors, with commas between them.
std::string NamesOf(const std::vector<TensorSpec>& tensors);

}  // namespace parley::serving

#pragma once

#include "serving/backend.h"
#include "serving/batching/batched_model.h"

namespace parley::serving {

// The back end "onnxruntime".
Backend OnnxBackend(const BatchedModelOptions& options);

}  // namespace parley::serving

#pragma once

#include "serving/config_issues.h"
#include "serving/model.h"
#include "serving/models/onnx/onnx_model.h"

namespace parley::serving {

// The max_batch_size of a model that can batch, if its config sets none.
inline constexpr int kDefaultMaxBatchSize = 32;

// Checks what the config declares against the model, and adds what it leaves out.
void CompleteOnnxSpec(const OnnxModel& model, ModelSpec& spec, ConfigIssues& issues);

}  // namespace parley::serving

#pragma once

#include "serving/findings.h"
#include "serving/model.h"
#include "serving/models/onnx/onnx_model.h"

namespace parley::serving {

// For a model that can batch, and whose config leaves that open.
inline constexpr int kDefaultMaxBatchSize = 32;

// Checks what the config declares against the model, and adds what it leaves out.
void CompleteOnnxSpec(const OnnxModel& model, ModelSpec& spec, Findings& findings);

}  // namespace parley::serving

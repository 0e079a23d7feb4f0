#pragma once

#include "embedding/sentence_encoder.h"
#include "serving/model.h"
#include "serving/models/onnx/onnx_backend.h"

namespace parley::serving {

// A model that embeds texts, and hands any request with tensors on to `tensors`.
ModelHandle MakeEmbeddingModel(ModelHandle tensors, embedding::SentenceEncoder encoder,
                               const OnnxBackendOptions& options);

}  // namespace parley::serving

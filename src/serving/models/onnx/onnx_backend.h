#pragma once

#include <functional>

#include "serving/backend.h"
#include "serving/batching/batched_model.h"

namespace parley::serving {

struct OnnxBackendOptions {
  BatchedModelOptions batched;
  // While this is true, embeddings that cannot pause leave a worker free.
  std::function<bool()> has_live_audio = [] { return false; };
};

// The back end "onnxruntime". A sentence encoder with its tokenizer also embeds texts.
Backend OnnxBackend(const OnnxBackendOptions& options);

}  // namespace parley::serving

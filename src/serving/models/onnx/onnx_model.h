#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/session.h"
#include "serving/batching/batch_runner.h"
#include "serving/model.h"

namespace parley::serving {

// An onnx::Session, described and run in the protocol's tensors.
struct OnnxModel {
  // `graph_level` is optimization.graph.level of config.pbtxt.
  static absl::StatusOr<OnnxModel> Open(const std::filesystem::path& file, int graph_level);

  // Shapes include the batch dimension. An empty shape is a scalar or an unknown rank. A tensor
  // that the protocol cannot carry has the type kInvalid.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // Whether all tensors give their first dimension one name, which makes it a batch dimension.
  bool has_batch_axis = false;
  Compute compute;
  onnx::Session session;
};

}  // namespace parley::serving

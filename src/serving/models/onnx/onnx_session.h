#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/batching/batch_runner.h"
#include "serving/model.h"

namespace parley::serving {

// A model in ONNX Runtime. It computes on the thread that calls it.
struct OnnxSession {
  // `graph_level` is optimization.graph.level of config.pbtxt.
  static absl::StatusOr<OnnxSession> Open(const std::filesystem::path& file, int graph_level);

  // With whole shapes. An empty one is a scalar, or a shape that the file leaves open. A tensor
  // that the protocol cannot carry has the type kInvalid.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // The first dimensions of all tensors have one name, so each row of an output is of one input
  // row.
  bool rows_correspond = false;
  Compute compute;
};

}  // namespace parley::serving

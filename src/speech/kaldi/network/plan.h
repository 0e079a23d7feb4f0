// A feed-forward network over time as a flat list of ops. Plain data, free of Kaldi and of devices.
#pragma once

#include <optional>
#include <vector>

namespace parley::speech {

// Tensors are numbered: the features, the i-vector, then the output of each op.
inline constexpr int kFeatureTensor = 0;
inline constexpr int kIvectorTensor = 1;
inline constexpr int kFirstOpTensor = 2;

// Some columns of a tensor, at a fixed distance in time, placed in an op's input.
struct Term {
  int tensor = 0;
  int time_offset = 0;
  int source_column = 0;
  int width = 0;
  int column = 0;
  float scale = 1;
};

enum class RowFunction { kNone, kNormalizeRms, kLogSoftmax };

// The stages run in the order of the fields, and empty ones are left out.
struct PlanOp {
  int width = 0;
  // Summed. If there are weights, they lie side by side with a scale of 1.
  std::vector<Term> terms;
  std::vector<float> weights;  // [width][inputs]
  std::vector<float> bias;
  bool relu = false;
  std::vector<float> scale;
  std::vector<float> shift;
  std::optional<Term> residual;
  RowFunction function = RowFunction::kNone;
  float target_rms = 1;

  // The terms, then the residual.
  std::vector<Term> Reads() const;
};

// Ops read only earlier tensors. The last op gives the scores.
struct Plan {
  int feature_dim = 0;
  int ivector_dim = 0;
  std::vector<PlanOp> ops;

  int TensorCount() const { return kFirstOpTensor + static_cast<int>(ops.size()); }
  int Width(int tensor) const;
};

// Merges each element-wise op into the op that feeds it, and folds scales into weights where no
// nonlinearity lies between them.
void Fuse(Plan& plan);

}  // namespace parley::speech

#include "serving/models/onnx/onnx_spec.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/quote.h"

namespace parley::serving {
namespace {

using Specs = std::vector<TensorSpec>;

bool CanBatch(const Specs& tensors) {
  return std::ranges::all_of(tensors, [](const TensorSpec& tensor) {
    return tensor.optional || tensor.type == DataType::kInvalid ||
           (!tensor.dims.empty() && tensor.dims[0] == -1);
  });
}

// Whether every declared shape omits the model's batch dimension.
bool LeavesOutBatch(const Specs& declared, const Specs& actual) {
  return std::ranges::all_of(declared, [&](const TensorSpec& tensor) {
    const TensorSpec* in_model = FindTensor(actual, tensor.name);
    return in_model == nullptr || tensor.dims.empty() ||
           tensor.reshape.value_or(tensor.dims).size() < in_model->dims.size();
  });
}

void CompleteBatching(const OnnxModel& model, ModelSpec& spec, ConfigIssues& issues) {
  Specs inputs = spec.inputs;
  for (const StateTensor& state : spec.states)
    inputs.push_back({.name = state.input, .dims = state.dims});
  const auto has_dims = [](const TensorSpec& tensor) { return !tensor.dims.empty(); };
  const bool declares_dims =
      std::ranges::any_of(inputs, has_dims) || std::ranges::any_of(spec.outputs, has_dims);
  if (spec.max_batch_size == 0 && (model.has_batch_axis || declares_dims) &&
      CanBatch(model.inputs) && CanBatch(model.outputs) && LeavesOutBatch(inputs, model.inputs) &&
      LeavesOutBatch(spec.outputs, model.outputs)) {
    spec.max_batch_size = kDefaultMaxBatchSize;
  }
  if (spec.max_batch_size > 1 && !spec.batching) spec.batching.emplace();
  if (spec.max_batch_size > 1 && !model.has_batch_axis) {
    issues.warnings.emplace_back(
        "the model does not say that its first dimensions are one batch; unless each row of an "
        "output belongs to that row of the inputs, set max_batch_size to 0 and declare whole "
        "shapes");
  }
  if (!spec.batching) return;
  for (const int size : spec.batching->preferred_sizes) {
    if (size <= spec.max_batch_size) continue;
    issues.AddError("preferred_batch_size", size,
                    absl::StrCat("at most max_batch_size (", spec.max_batch_size, ")"));
  }
}

class TensorChecker {
 public:
  TensorChecker(std::string_view kind, const Specs& actual, bool batched, ConfigIssues& issues)
      : kind_(kind), actual_(actual), batched_(batched), issues_(issues) {}

  // For a control input or a state tensor, which the server supplies.
  void Claim(TensorSpec tensor) {
    claimed_.push_back(tensor.name);
    Check(tensor);
  }

  // `add_rest` also adds the model's tensors that are neither declared nor claimed.
  void Complete(Specs& declared, bool add_rest) {
    for (TensorSpec& tensor : declared) Check(tensor);
    for (const TensorSpec& in_model : actual_) {
      const bool known =
          FindTensor(declared, in_model.name) || std::ranges::count(claimed_, in_model.name);
      if (known || in_model.optional || !add_rest) continue;
      if (in_model.type == DataType::kInvalid && kind_ == "output") {
        issues_.warnings.push_back(absl::StrCat("the output ", Quote(in_model.name),
                                                " is no tensor of the protocol, and is left out"));
      } else {
        Check(declared.emplace_back(TensorSpec{.name = in_model.name}));
      }
    }
  }

 private:
  void Check(TensorSpec& tensor) {
    const std::string field = absl::StrCat(kind_, " ", Quote(tensor.name));
    const TensorSpec* in_model = FindTensor(actual_, tensor.name);
    if (in_model == nullptr) {
      issues_.AddError(absl::StrCat(kind_, ": name"), Quote(tensor.name),
                       "one of " + NamesOf(actual_));
      return;
    }
    if (in_model->type == DataType::kInvalid) {
      issues_.AddError(field, "a list, a map or of a rare type", "a tensor of a Triton datatype");
      return;
    }
    if (tensor.type == DataType::kInvalid) tensor.type = in_model->type;
    if (tensor.type != in_model->type) {
      issues_.AddError(field + ": data_type", ConfigName(tensor.type), ConfigName(in_model->type));
    }
    if (tensor.optional && !in_model->optional) {
      issues_.AddError(field + ": optional", "true",
                       "false, since the model has no default for it");
    }
    CheckDims(field, in_model->dims, tensor);
  }

  void CheckDims(const std::string& field, Shape actual, TensorSpec& tensor) {
    const bool any_rank = actual.empty();
    if (batched_ && !any_rank && actual[0] != -1) {
      issues_.AddError("max_batch_size", "above 0",
                       absl::StrCat("0, since the ", field, " has the shape ", ShapeText(actual)));
      return;
    }
    if (batched_ && !any_rank) actual.erase(actual.begin());
    if (tensor.dims.empty()) {
      // The protocol's tensors have at least one dimension.
      if (actual.empty()) tensor.reshape.emplace();
      tensor.dims = actual.empty() ? Shape{1} : actual;
    } else if (const Shape dims = tensor.reshape.value_or(tensor.dims);
               !any_rank && !ShapeFits(dims, actual)) {
      issues_.AddError(field + (tensor.reshape ? ": reshape" : ": dims"), ShapeText(dims),
                       absl::StrCat("like the model's, ", ShapeText(actual),
                                    batched_ ? " after its batch dimension" : ""));
    }
  }

  const std::string_view kind_;
  const Specs& actual_;
  const bool batched_;
  ConfigIssues& issues_;
  std::vector<std::string> claimed_;
};

}  // namespace

void CompleteOnnxSpec(const OnnxModel& model, ModelSpec& spec, ConfigIssues& issues) {
  CompleteBatching(model, spec, issues);
  TensorChecker inputs("input", model.inputs, spec.max_batch_size > 0, issues);
  TensorChecker outputs("output", model.outputs, spec.max_batch_size > 0, issues);
  for (const ControlInput& control : spec.controls) {
    inputs.Claim({.name = control.name, .type = control.type, .dims = {1}});
  }
  for (const StateTensor& state : spec.states) {
    inputs.Claim({.name = state.input, .type = state.type, .dims = state.dims});
    outputs.Claim({.name = state.output, .type = state.type, .dims = state.dims});
  }
  inputs.Complete(spec.inputs, true);
  outputs.Complete(spec.outputs, spec.outputs.empty());
  if (spec.outputs.empty()) issues.AddError("the number of outputs", 0, "1 or more");
}

}  // namespace parley::serving

// Checks a request's tensors against its model's spec.
#include <algorithm>

#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/triton/classification.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

absl::Status CheckShape(const ModelSpec& model, const TensorSpec& spec, const Tensor& input) {
  Shape expected = spec.dims;
  // With sequences, a batch is made of requests of different ones, so each request holds one item.
  if (model.max_batch_size > 0) expected.insert(expected.begin(), model.has_sequences ? 1 : -1);
  if (ShapeFits(input.shape, expected)) return absl::OkStatus();
  return Invalid("input ", Quote(input.name), " has shape ", ShapeText(input.shape), ", but model ",
                 Quote(model.name), " takes ", ShapeText(expected),
                 model.max_batch_size > 0 ? ", where the first is the batch dimension" : "");
}

absl::Status CheckBatchSize(const ModelSpec& model, const Tensor& input, const Tensor& first) {
  if (model.max_batch_size == 0) return absl::OkStatus();
  if (input.shape[0] < 1 || input.shape[0] > model.max_batch_size) {
    return Invalid("input ", Quote(input.name), " has a batch size of ", input.shape[0],
                   ", but model ", Quote(model.name), " takes 1 to ", model.max_batch_size,
                   " (max_batch_size)");
  }
  if (input.shape[0] == first.shape[0]) return absl::OkStatus();
  return Invalid("inputs ", Quote(first.name), " and ", Quote(input.name), " have batch sizes of ",
                 first.shape[0], " and ", input.shape[0], ", but all must have the same");
}

absl::Status CheckInput(const ModelSpec& model, const Tensor& input) {
  const TensorSpec* spec = FindTensor(model.inputs, input.name);
  if (spec == nullptr) {
    return Invalid("model ", Quote(model.name), " has no input ", Quote(input.name),
                   "; its inputs are ", NamesOf(model.inputs));
  }
  if (input.type != spec->type) {
    return Invalid("input ", Quote(input.name), " is ", DataTypeName(input.type), ", but model ",
                   Quote(model.name), " takes ", DataTypeName(spec->type));
  }
  PARLEY_RETURN_IF_ERROR(CheckShape(model, *spec, input));
  return CheckContents(input);
}

absl::Status CheckDeliveries(const ModelSpec& model, const InferRequest& request) {
  for (const Delivery& delivery : request.deliveries) {
    if (std::ranges::count(request.outputs, delivery.output) > 1) {
      return Invalid("output ", Quote(delivery.output), " is asked for twice");
    }
    const TensorSpec* output = FindTensor(model.outputs, delivery.output);
    if (delivery.classes == 0 || output == nullptr) continue;
    if (delivery.shared) {
      return Invalid("output ", Quote(output->name),
                     " asks for both classification and shared memory; choose one");
    }
    if (!CanClassify(output->type)) {
      return Invalid("output ", Quote(output->name), " is ", DataTypeName(output->type),
                     ", which does not offer classification");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Validate(const ModelSpec& model, const InferRequest& request) {
  PARLEY_RETURN_IF_ERROR(CheckDeliveries(model, request));
  for (const Tensor& input : request.inputs) {
    PARLEY_RETURN_IF_ERROR(CheckInput(model, input));
    PARLEY_RETURN_IF_ERROR(CheckBatchSize(model, input, request.inputs.front()));
    if (FindTensor(request.inputs, input.name) != &input) {
      return Invalid("input ", Quote(input.name), " is given twice");
    }
  }
  for (const TensorSpec& spec : model.inputs) {
    if (!spec.optional && FindTensor(request.inputs, spec.name) == nullptr) {
      return Invalid("model ", Quote(model.name), " needs the input ", Quote(spec.name));
    }
  }
  for (const std::string& output : request.outputs) {
    if (FindTensor(model.outputs, output) == nullptr) {
      return Invalid("model ", Quote(model.name), " has no output ", Quote(output),
                     "; its outputs are ", NamesOf(model.outputs));
    }
  }
  return absl::OkStatus();
}

}  // namespace parley::serving

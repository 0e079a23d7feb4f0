#include "serving/validate.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "serving/quote.h"

namespace parley::serving {
namespace {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

absl::Status CheckShape(const ModelSpec& model, const TensorSpec& spec, const Tensor& input) {
  Shape expected = spec.dims;
  // A batch is made of requests of different sequences, so each request holds one item.
  if (model.max_batch_size > 0) expected.insert(expected.begin(), 1);
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == -1 || size == wanted; };
  if (std::ranges::equal(input.shape, expected, fits)) return absl::OkStatus();
  return Invalid("input ", Quote(input.name), " has shape ", ShapeText(input.shape), ", but model ",
                 Quote(model.name), " takes ", ShapeText(expected),
                 model.max_batch_size > 0 ? ", where the leading 1 is the batch dimension" : "");
}

absl::Status CheckInput(const ModelSpec& model, const Tensor& input) {
  const auto spec = std::ranges::find(model.inputs, input.name, &TensorSpec::name);
  if (spec == model.inputs.end()) {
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

}  // namespace

absl::Status Validate(const ModelSpec& model, const Request& request) {
  for (const Tensor& input : request.inputs) {
    PARLEY_RETURN_IF_ERROR(CheckInput(model, input));
    if (request.FindInput(input.name) != &input) {
      return Invalid("input ", Quote(input.name), " is given twice");
    }
  }
  for (const TensorSpec& spec : model.inputs) {
    if (!spec.optional && request.FindInput(spec.name) == nullptr) {
      return Invalid("model ", Quote(model.name), " needs the input ", Quote(spec.name));
    }
  }
  for (const std::string& output : request.outputs) {
    if (std::ranges::find(model.outputs, output, &TensorSpec::name) == model.outputs.end()) {
      return Invalid("model ", Quote(model.name), " has no output ", Quote(output),
                     "; its outputs are ", NamesOf(model.outputs));
    }
  }
  return absl::OkStatus();
}

std::string NamesOf(const std::vector<TensorSpec>& tensors) {
  return absl::StrJoin(tensors, ", ",
                       [](std::string* text, const TensorSpec& spec) { text->append(spec.name); });
}

}  // namespace parley::serving

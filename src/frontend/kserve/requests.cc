#include "frontend/kserve/requests.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "frontend/kserve/json_tensors.h"
#include "frontend/triton/requests.h"
#include "grpc_service.pb.h"
#include "serving/triton/signatures.h"

namespace parley::frontend::kserve {
namespace {

using inference::ModelInferRequest;
using serving::DataType;
using serving::Tensor;
using Kind = JsonView::Kind;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

constexpr size_t kMaxRank = 64;

absl::Status CheckCount(size_t count, std::string_view what) {
  if (count < kMaxListSize) return absl::OkStatus();
  return Invalid("the request has more than ", kMaxListSize, " ", what);
}

// A list or an object goes as its text, which is how models take `phrases` and `stop`.
absl::Status AddParameter(const std::string& key, JsonView value, Parameters& parameters) {
  if (value.is(Kind::kNull)) return absl::OkStatus();
  PARLEY_RETURN_IF_ERROR(CheckCount(parameters.size(), "parameters"));
  if (value.is(Kind::kBool)) {
    parameters[key].set_bool_param(value.text() == "true");
  } else if (const auto integer = NumberIn<int64_t>(value.text())) {
    parameters[key].set_int64_param(*integer);
  } else if (const auto large = NumberIn<uint64_t>(value.text())) {
    if (key == "sequence_id") {
      parameters[key].set_int64_param(static_cast<int64_t>(*large));
    } else if (key == "priority") {
      parameters[key].set_uint64_param(*large);
    } else {
      parameters[key].set_string_param(value.text());  // a seed keeps all its digits
    }
  } else if (const auto real = NumberIn<double>(value.text())) {
    parameters[key].set_double_param(*real);
  } else if (std::string text = value.String(); value.is(Kind::kString) || text != "[]") {
    parameters[key].set_string_param(std::move(text));
  }
  return absl::OkStatus();
}

absl::Status AddParameters(JsonView object, Parameters& parameters) {
  absl::Status status = object.CheckIfGiven(Kind::kObject, "parameters");
  status.Update(object.ForEachMember([&](const std::string& key, JsonView value) {
    return AddParameter(key, value, parameters);
  }));
  return status;
}

absl::Status ReadId(JsonView id, ModelInferRequest& message) {
  if (id.is(Kind::kString)) message.set_id(id.String());
  return id.CheckIfGiven(Kind::kString, "id");
}

absl::StatusOr<std::string> NameOf(JsonView tensor, std::string_view what) {
  if (!tensor.is(Kind::kObject)) return tensor.Refuse(what, "an object");
  const JsonView name = tensor["name"];
  if (name.is(Kind::kString)) return name.String();
  return name.Refuse(absl::StrCat("the name of ", what), "a string");
}

void Describe(const Tensor& tensor, ModelInferRequest::InferInputTensor& input) {
  input.set_name(tensor.name);
  input.set_datatype(serving::DataTypeName(tensor.type));
  input.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
}

absl::Status ReadShape(JsonView shape, Tensor& tensor) {
  const auto name = [&] { return "the shape of input " + Quote(tensor.name); };
  if (!shape.is(Kind::kList)) return shape.Refuse(name(), "a list of sizes");
  return shape.ForEachItem([&](JsonView item) {
    const int64_t size = NumberIn<int64_t>(item.text()).value_or(-1);
    if (size < 0) return item.Refuse("a size in " + name(), "an integer from 0 up");
    if (tensor.shape.size() == kMaxRank) return Invalid(name(), " has over ", kMaxRank, " sizes");
    tensor.shape.push_back(size);
    return absl::OkStatus();
  });
}

absl::Status ReadJsonData(JsonView data, Tensor& tensor) {
  PARLEY_ASSIGN_OR_RETURN(const int64_t count, ReadElements(data, tensor));
  double expected = 1;  // which cannot overflow to the right number
  for (const int64_t size : tensor.shape) expected *= static_cast<double>(size);
  if (static_cast<double>(count) == expected) return absl::OkStatus();
  return Invalid("input ", Quote(tensor.name), " of shape ", serving::ShapeText(tensor.shape),
                 " needs ", expected, " elements, but its data has ", count);
}

absl::Status ReadInput(JsonView json, std::string_view& tail, ModelInferRequest& message) {
  PARLEY_RETURN_IF_ERROR(CheckCount(message.inputs_size(), "inputs"));
  Tensor tensor;
  PARLEY_ASSIGN_OR_RETURN(tensor.name, NameOf(json, "an input"));
  const JsonView datatype = json["datatype"];
  tensor.type = serving::DataTypeNamed(datatype.String());
  if (tensor.type == DataType::kInvalid) {
    return datatype.Refuse("the datatype of input " + Quote(tensor.name),
                           "a name like FP32, INT32 or BYTES");
  }
  PARLEY_RETURN_IF_ERROR(ReadShape(json["shape"], tensor));
  auto& input = *message.add_inputs();
  Describe(tensor, input);
  const JsonView parameters = json["parameters"];
  PARLEY_RETURN_IF_ERROR(AddParameters(parameters, *input.mutable_parameters()));

  const JsonView data = json["data"];
  const JsonView binary_size = parameters["binary_data_size"];
  const bool shared = input.parameters().contains("shared_memory_region");
  if (!data.is(Kind::kNull) + !binary_size.is(Kind::kNull) + shared != 1) {
    return Invalid("input ", Quote(tensor.name),
                   " needs exactly one of data, binary_data_size and shared_memory_region");
  }
  if (shared) return absl::OkStatus();
  if (binary_size.is(Kind::kNull)) {
    PARLEY_RETURN_IF_ERROR(ReadJsonData(data, tensor));
  } else if (const auto size = NumberIn<size_t>(binary_size.text()); size && *size <= tail.size()) {
    tensor.data = tail.substr(0, *size);
    tail.remove_prefix(*size);
  } else {
    return binary_size.Refuse("the binary_data_size of input " + Quote(tensor.name),
                              absl::StrCat("at most the ", tail.size(),
                                           " bytes that are left after the JSON, whose length "
                                           "the header Inference-Header-Content-Length gives"));
  }
  message.add_raw_input_contents(std::move(tensor.data));
  return absl::OkStatus();
}

absl::Status ReadOutput(JsonView json, ModelInferRequest& message, BinaryOutputs& binary) {
  PARLEY_RETURN_IF_ERROR(CheckCount(message.outputs_size(), "outputs"));
  PARLEY_ASSIGN_OR_RETURN(const std::string name, NameOf(json, "an output"));
  auto& output = *message.add_outputs();
  output.set_name(name);
  const JsonView parameters = json["parameters"];
  const JsonView wanted = parameters["binary_data"];
  PARLEY_RETURN_IF_ERROR(wanted.CheckIfGiven(Kind::kBool, "the parameter binary_data"));
  if (wanted.is(Kind::kBool)) binary.named[name] = wanted.text() == "true";
  return AddParameters(parameters, *output.mutable_parameters());
}

// The last size that the model leaves open takes up the elements, and other open ones are 1.
absl::Status AddShaped(Tensor tensor, int64_t count, ModelInferRequest& message) {
  const std::string taken = serving::ShapeText(tensor.shape);
  int64_t* open = nullptr;
  int64_t fixed = 1;
  for (int64_t& size : tensor.shape) {
    if (size < 0) *(open = &size) = 1;
    if (__builtin_mul_overflow(fixed, size, &fixed)) fixed = 0;
  }
  if (open != nullptr && fixed > 0 && count % fixed == 0) {
    *open = count / fixed;
  } else if (count != fixed) {
    return Invalid("input ", Quote(tensor.name), " has ", count,
                   " elements, which do not fill its shape ", taken);
  }
  Describe(tensor, *message.add_inputs());
  message.add_raw_input_contents(std::move(tensor.data));
  return absl::OkStatus();
}

absl::Status ReadGenerateMember(const std::string& key, JsonView value,
                                const serving::ModelSpec& model, ModelInferRequest& message) {
  const serving::TensorSpec* spec = serving::FindTensor(model.inputs, key);
  if (spec == nullptr) return AddParameter(key, value, *message.mutable_parameters());
  if (value.is(Kind::kNull)) return absl::OkStatus();
  PARLEY_RETURN_IF_ERROR(CheckCount(message.inputs_size(), "inputs"));
  Tensor tensor{.name = key, .type = spec->type, .shape = spec->dims};
  if (model.max_batch_size > 0) tensor.shape.insert(tensor.shape.begin(), -1);
  PARLEY_ASSIGN_OR_RETURN(const int64_t count, ReadElements(value, tensor));
  return AddShaped(std::move(tensor), count, message);
}

}  // namespace

absl::Status ReadInfer(JsonView json, std::string_view tail, ModelInferRequest& message,
                       BinaryOutputs& binary) {
  const JsonView parameters = json["parameters"];
  PARLEY_RETURN_IF_ERROR(AddParameters(parameters, *message.mutable_parameters()));
  message.mutable_parameters()->erase("binary_data_output");
  const JsonView all_binary = parameters["binary_data_output"];
  PARLEY_RETURN_IF_ERROR(all_binary.CheckIfGiven(Kind::kBool, "the parameter binary_data_output"));
  binary.others = all_binary.text() == "true";
  PARLEY_RETURN_IF_ERROR(ReadId(json["id"], message));

  const JsonView inputs = json["inputs"];
  PARLEY_RETURN_IF_ERROR(inputs.CheckIfGiven(Kind::kList, "inputs"));
  PARLEY_RETURN_IF_ERROR(
      inputs.ForEachItem([&](JsonView input) { return ReadInput(input, tail, message); }));
  if (!tail.empty()) {
    return Invalid("the body ends with ", tail.size(),
                   " bytes that no input's binary_data_size accounts for");
  }
  const JsonView outputs = json["outputs"];
  PARLEY_RETURN_IF_ERROR(outputs.CheckIfGiven(Kind::kList, "outputs"));
  return outputs.ForEachItem([&](JsonView output) { return ReadOutput(output, message, binary); });
}

absl::Status ReadBareBody(std::string body, const serving::ModelSpec& model,
                          ModelInferRequest& message) {
  const serving::TensorSpec* spec = model.inputs.size() == 1
                                        ? model.inputs.data()
                                        : serving::FindTensor(model.inputs, serving::kAudioInput);
  if (spec == nullptr || std::ranges::count(spec->dims, -1) > 1) {
    return Invalid(
        "a body without JSON needs a model with one input and at most one open size; "
        "describe the inputs of ",
        Quote(model.name), " in JSON");
  }
  Tensor tensor{.name = spec->name, .type = spec->type, .shape = spec->dims};
  if (model.max_batch_size > 0) tensor.shape.insert(tensor.shape.begin(), 1);
  if (spec->type == DataType::kBytes) {
    serving::AppendBytesElement(body, tensor.data);
    return AddShaped(std::move(tensor), 1, message);
  }
  // A part of an element at the end fails the later check of the size.
  const auto count = static_cast<int64_t>(body.size() / serving::ElementBytes(spec->type));
  tensor.data = std::move(body);
  return AddShaped(std::move(tensor), count, message);
}

absl::Status ReadGenerate(JsonView json, const serving::ModelSpec& model,
                          ModelInferRequest& message) {
  absl::Status status;
  const auto read = [&](const std::string& key, JsonView value) {
    // After a fault, only the keys of the sequence still matter.
    if (status.ok() || key.starts_with("sequence_")) {
      status.Update(ReadGenerateMember(key, value, model, message));
    }
    return absl::OkStatus();
  };
  status.Update(json.ForEachMember([&](const std::string& key, JsonView value) {
    if (key == "id" && serving::FindTensor(model.inputs, key) == nullptr) {
      status.Update(ReadId(value, message));
      return absl::OkStatus();
    }
    if (key != "parameters") return read(key, value);
    status.Update(value.CheckIfGiven(Kind::kObject, "parameters"));
    return value.ForEachMember(read);
  }));
  return status;
}

}  // namespace parley::frontend::kserve

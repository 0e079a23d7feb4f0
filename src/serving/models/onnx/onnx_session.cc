#include "serving/models/onnx/onnx_session.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "serving/errors.h"
#include "serving/inner_path.h"

namespace parley::serving {
namespace {

// In the order of DataType.
constexpr std::array kOnnxTypes = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,     ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,    ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16};

DataType FromOnnx(ONNXTensorElementDataType type) {
  const auto* found = std::ranges::find(kOnnxTypes, type);
  return static_cast<DataType>(found == kOnnxTypes.end() ? 0 : found - kOnnxTypes.begin());
}

// Never destroyed, since a worker may still hold a session when the program ends. It logs nothing:
// its messages can quote inputs, and each failure reaches the caller anyway.
Ort::Env& Environment() {
  static auto* const environment = [] {
    auto* made = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "parley");
    made->DisableTelemetryEvents();
    return made;
  }();
  return *environment;
}

GraphOptimizationLevel OptimizationOf(int graph_level) {
  if (graph_level == -1) return ORT_ENABLE_BASIC;
  if (graph_level == 1) return ORT_ENABLE_EXTENDED;
  return graph_level == 2 ? ORT_DISABLE_ALL : ORT_ENABLE_ALL;
}

TensorSpec Describe(std::string name, const Ort::TypeInfo& type) {
  TensorSpec spec{.name = std::move(name)};
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return spec;
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  spec.type = FromOnnx(tensor.GetElementType());
  for (const int64_t size : tensor.GetShape()) spec.dims.push_back(std::max<int64_t>(size, -1));
  return spec;
}

// Empty if it has none.
std::string FirstDimensionName(const Ort::TypeInfo& type) {
  const std::vector<const char*> names = type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions();
  return names.empty() || names[0] == nullptr ? "" : names[0];
}

bool RowsCorrespond(const Ort::Session& session) {
  std::set<std::string> names;
  const auto add = [&](const Ort::TypeInfo& type) {
    if (type.GetONNXType() == ONNX_TYPE_TENSOR) names.insert(FirstDimensionName(type));
  };
  for (size_t i = 0; i < session.GetInputCount(); ++i) add(session.GetInputTypeInfo(i));
  for (size_t i = 0; i < session.GetOutputCount(); ++i) add(session.GetOutputTypeInfo(i));
  return names.size() == 1 && !names.contains("");
}

// Left to itself, ONNX Runtime keeps separate weight files mapped, and copying a new version over
// one would kill the process. Given their bytes, it copies them. They are found by how the model
// spells an entry {key: "location", value: NAME}.
std::vector<MappedFile> OfferWeightFiles(const std::filesystem::path& file,
                                         Ort::SessionOptions& options) {
  constexpr std::string_view kEntry = "\x0a\x08location\x12";
  const absl::StatusOr<MappedFile> model = MappedFile::Open(file);
  std::set<std::string> named;
  std::string_view rest = model.ok() ? model->bytes() : "";
  for (size_t at = 0; (at = rest.find(kEntry)) != rest.npos && at + kEntry.size() < rest.size();) {
    rest.remove_prefix(at + kEntry.size());
    named.emplace(rest.substr(1, static_cast<uint8_t>(rest[0])));
  }
  std::vector<MappedFile> files;
  std::vector<std::string> names;
  std::vector<char*> starts;
  std::vector<size_t> sizes;
  for (const std::string& name : named) {
    if (!StaysInside(name)) continue;
    absl::StatusOr<MappedFile> weights = MappedFile::Open(file.parent_path() / name);
    if (!weights.ok()) continue;
    names.push_back(name);
    starts.push_back(const_cast<char*>(weights->bytes().data()));
    sizes.push_back(weights->bytes().size());
    files.push_back(*std::move(weights));
  }
  if (!names.empty()) options.AddExternalInitializersFromFilesInMemory(names, starts, sizes);
  return files;
}

// Numbers are used where they lie.
Ort::Value ToOnnx(const Tensor& tensor) {
  const ONNXTensorElementDataType type = kOnnxTypes.at(static_cast<size_t>(tensor.type));
  if (tensor.type != DataType::kBytes) {
    static const auto* const memory =
        new Ort::MemoryInfo(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU));
    return Ort::Value::CreateTensor(*memory, const_cast<char*>(tensor.data.data()),
                                    tensor.data.size(), tensor.shape.data(), tensor.shape.size(),
                                    type);
  }
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value =
      Ort::Value::CreateTensor(allocator, tensor.shape.data(), tensor.shape.size(), type);
  std::string_view rest = tensor.data;
  for (size_t i = 0; const auto element = TakeBytesElement(rest); ++i) {
    std::ranges::copy(*element, value.GetResizedStringTensorElementBuffer(i, element->size()));
  }
  return value;
}

Tensor FromOnnx(const std::string& name, const Ort::Value& value) {
  const auto facts = value.GetTensorTypeAndShapeInfo();
  const std::vector<int64_t> shape = facts.GetShape();
  Tensor tensor{name, FromOnnx(facts.GetElementType()), Shape(shape.begin(), shape.end())};
  const size_t count = facts.GetElementCount();
  if (tensor.type == DataType::kBytes) {
    for (size_t i = 0; i < count; ++i) {
      AppendBytesElement(value.GetStringTensorElement(i), tensor.data);
    }
  } else if (count > 0) {
    tensor.data.assign(static_cast<const char*>(value.GetTensorRawData()),
                       count * ElementBytes(tensor.type));
  }
  return tensor;
}

absl::StatusOr<std::vector<Tensor>> Run(Ort::Session& session, std::span<const Tensor> inputs,
                                        std::span<const std::string> wanted) try {
  std::vector<const char*> input_names;
  std::vector<Ort::Value> values;
  for (const Tensor& input : inputs) {
    input_names.push_back(input.name.c_str());
    values.push_back(ToOnnx(input));
  }
  std::vector<const char*> output_names;
  for (const std::string& name : wanted) output_names.push_back(name.c_str());
  const std::vector<Ort::Value> results =
      session.Run(Ort::RunOptions(nullptr), input_names.data(), values.data(), values.size(),
                  output_names.data(), output_names.size());
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) outputs.push_back(FromOnnx(wanted[i], results[i]));
  return outputs;
} catch (const Ort::Exception& error) {
  const bool bad_input = error.GetOrtErrorCode() == ORT_INVALID_ARGUMENT;
  return absl::Status(bad_input ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kInternal,
                      absl::StrCat("the model failed on these inputs: ", error.what()));
}

}  // namespace

absl::StatusOr<OnnxSession> OnnxSession::Open(const std::filesystem::path& file,
                                              int graph_level) try {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  options.SetGraphOptimizationLevel(OptimizationOf(graph_level));
  const std::vector<MappedFile> weight_files = OfferWeightFiles(file, options);
  const auto session = std::make_shared<Ort::Session>(Environment(), file.c_str(), options);
  OnnxSession opened{.rows_correspond = RowsCorrespond(*session)};
  for (size_t i = 0; std::string& name : session->GetInputNames()) {
    opened.inputs.push_back(Describe(std::move(name), session->GetInputTypeInfo(i++)));
  }
  for (size_t i = 0; std::string& name : session->GetOverridableInitializerNames()) {
    opened.inputs.push_back(
        Describe(std::move(name), session->GetOverridableInitializerTypeInfo(i++)));
    opened.inputs.back().optional = true;
  }
  for (size_t i = 0; std::string& name : session->GetOutputNames()) {
    opened.outputs.push_back(Describe(std::move(name), session->GetOutputTypeInfo(i++)));
  }
  opened.compute = [session](std::span<const Tensor> inputs, std::span<const std::string> outputs) {
    return Run(*session, inputs, outputs);
  };
  return opened;
} catch (const Ort::Exception& error) {
  return Invalid(file.string(), " is no model that ONNX Runtime can load: ", error.what());
}

}  // namespace parley::serving

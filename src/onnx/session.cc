#include "onnx/session.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/files.h"
#include "base/inner_path.h"

namespace parley::onnx {
namespace {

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

TensorInfo Describe(std::string name, const Ort::TypeInfo& type) {
  TensorInfo info{.name = std::move(name)};
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return info;
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  info.type = static_cast<ElementType>(tensor.GetElementType());
  for (const int64_t size : tensor.GetShape()) info.shape.push_back(std::max<int64_t>(size, -1));
  const std::vector<const char*> axes = tensor.GetSymbolicDimensions();
  if (!axes.empty() && axes[0] != nullptr) info.first_axis = axes[0];
  return info;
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

Ort::Value ToOrt(const Input& input) {
  const auto type = static_cast<ONNXTensorElementDataType>(input.type);
  if (input.type != ElementType::kString) {
    static const auto* const memory =
        new Ort::MemoryInfo(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU));
    return Ort::Value::CreateTensor(*memory, const_cast<std::byte*>(input.bytes.data()),
                                    input.bytes.size(), input.shape.data(), input.shape.size(),
                                    type);
  }
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value =
      Ort::Value::CreateTensor(allocator, input.shape.data(), input.shape.size(), type);
  for (size_t i = 0; const std::string_view string : input.strings) {
    std::ranges::copy(string, value.GetResizedStringTensorElementBuffer(i++, string.size()));
  }
  return value;
}

Output FromOrt(Ort::Value value) {
  const auto tensor = value.GetTensorTypeAndShapeInfo();
  Output output{static_cast<ElementType>(tensor.GetElementType()), tensor.GetShape()};
  const size_t count = tensor.GetElementCount();
  if (output.type == ElementType::kString) {
    for (size_t i = 0; i < count; ++i) output.strings.push_back(value.GetStringTensorElement(i));
  } else if (count > 0) {
    output.bytes = {static_cast<const std::byte*>(value.GetTensorRawData()),
                    value.GetTensorSizeInBytes()};
    output.owner = std::make_shared<Ort::Value>(std::move(value));
  }
  return output;
}

Ort::SessionOptions OptionsFor(GraphOptimization optimization) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  options.SetGraphOptimizationLevel(static_cast<GraphOptimizationLevel>(optimization));
  return options;
}

absl::Status Unloadable(const std::filesystem::path& file, const Ort::Exception& error) {
  return Invalid(file.string(), " is no model that ONNX Runtime can load: ", error.what());
}

}  // namespace

Session::Session(std::shared_ptr<Ort::Session> session) : session_(std::move(session)) {
  for (size_t i = 0; std::string& name : session_->GetInputNames()) {
    inputs_.push_back(Describe(std::move(name), session_->GetInputTypeInfo(i++)));
  }
  for (size_t i = 0; std::string& name : session_->GetOverridableInitializerNames()) {
    inputs_.push_back(Describe(std::move(name), session_->GetOverridableInitializerTypeInfo(i++)));
    inputs_.back().optional = true;
  }
  for (size_t i = 0; std::string& name : session_->GetOutputNames()) {
    outputs_.push_back(Describe(std::move(name), session_->GetOutputTypeInfo(i++)));
  }
}

absl::StatusOr<Session> Session::Open(const std::filesystem::path& file,
                                      GraphOptimization optimization) try {
  Ort::SessionOptions options = OptionsFor(optimization);
  const std::vector<MappedFile> weight_files = OfferWeightFiles(file, options);
  return Session(std::make_shared<Ort::Session>(Environment(), file.c_str(), options));
} catch (const Ort::Exception& error) {
  return Unloadable(file, error);
}

absl::StatusOr<Session> Session::OpenPart(std::string_view model,
                                          const std::filesystem::path& file) try {
  Ort::SessionOptions options = OptionsFor(GraphOptimization::kAll);
  options.DisableMemPattern();  // which keeps a plan for each size
  options.AddConfigEntry("session.model_external_initializers_file_folder_path",
                         file.parent_path().c_str());
  return Session(
      std::make_shared<Ort::Session>(Environment(), model.data(), model.size(), options));
} catch (const Ort::Exception& error) {
  return Unloadable(file, error);
}

absl::StatusOr<std::vector<Output>> Session::Run(std::span<const Input> inputs,
                                                 std::span<const std::string> output_names) const
    try {
  std::vector<const char*> names;  // of the inputs, then of the outputs
  std::vector<Ort::Value> values;
  names.reserve(inputs.size() + output_names.size());
  values.reserve(inputs.size());
  for (const Input& input : inputs) {
    names.push_back(input.name);
    values.push_back(ToOrt(input));
  }
  for (const std::string& name : output_names) names.push_back(name.c_str());
  std::vector<Ort::Value> results =
      session_->Run(Ort::RunOptions(nullptr), names.data(), values.data(), values.size(),
                    names.data() + inputs.size(), output_names.size());
  std::vector<Output> outputs;
  outputs.reserve(results.size());
  for (Ort::Value& result : results) outputs.push_back(FromOrt(std::move(result)));
  return outputs;
} catch (const Ort::Exception& error) {
  const bool bad_input = error.GetOrtErrorCode() == ORT_INVALID_ARGUMENT;
  return absl::Status(bad_input ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kInternal,
                      absl::StrCat("the model failed on these inputs: ", error.what()));
}

}  // namespace parley::onnx

#include "serving/models/onnx/onnx_model.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <string>

#include "base/status_macros.h"

namespace parley::serving {
namespace {

using onnx::ElementType;

// In the order of DataType.
constexpr std::array kElementTypes = {
    ElementType::kNone,   ElementType::kBool,   ElementType::kUint8, ElementType::kUint16,
    ElementType::kUint32, ElementType::kUint64, ElementType::kInt8,  ElementType::kInt16,
    ElementType::kInt32,  ElementType::kInt64,  ElementType::kFp16,  ElementType::kFp32,
    ElementType::kFp64,   ElementType::kString, ElementType::kBf16};

DataType DataTypeOf(ElementType type) {
  const auto* found = std::ranges::find(kElementTypes, type);
  return static_cast<DataType>(found == kElementTypes.end() ? 0 : found - kElementTypes.begin());
}

onnx::GraphOptimization OptimizationOf(int graph_level) {
  using enum onnx::GraphOptimization;
  if (graph_level == -1) return kBasic;
  if (graph_level == 1) return kExtended;
  return graph_level == 2 ? kNone : kAll;
}

onnx::Input ViewOf(const Tensor& tensor) {
  onnx::Input input{tensor.name.c_str(), kElementTypes.at(static_cast<size_t>(tensor.type)),
                    tensor.shape, std::as_bytes(std::span(tensor.data))};
  if (tensor.type == DataType::kBytes) {
    for (std::string_view rest = tensor.data; const auto element = TakeBytesElement(rest);) {
      input.strings.push_back(*element);
    }
  }
  return input;
}

absl::StatusOr<std::vector<Tensor>> Run(const onnx::Session& session,
                                        std::span<const Tensor> inputs,
                                        std::span<const std::string> output_names) {
  std::vector<onnx::Input> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), ViewOf);
  PARLEY_ASSIGN_OR_RETURN(const auto results, session.Run(views, output_names));
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (const onnx::Output& result : results) {
    const std::span<const char> bytes = result.values<char>();
    outputs.push_back({output_names[outputs.size()], DataTypeOf(result.type),
                       Shape(result.shape.begin(), result.shape.end()),
                       std::string(bytes.data(), bytes.size())});
    for (const std::string& string : result.strings)
      AppendBytesElement(string, outputs.back().data);
  }
  return outputs;
}

}  // namespace

absl::StatusOr<OnnxModel> OnnxModel::Open(const std::filesystem::path& file, int graph_level) {
  PARLEY_ASSIGN_OR_RETURN(const onnx::Session session,
                          onnx::Session::Open(file, OptimizationOf(graph_level)));
  std::set<std::string> first_axes;
  const auto describe = [&](const onnx::TensorInfo& info) {
    if (info.type != ElementType::kNone && !info.optional) first_axes.insert(info.first_axis);
    return TensorSpec{info.name, DataTypeOf(info.type), Shape(info.shape.begin(), info.shape.end()),
                      info.optional};
  };
  OnnxModel model{.compute = std::bind_front(Run, session), .session = session};
  for (const onnx::TensorInfo& info : session.inputs()) model.inputs.push_back(describe(info));
  for (const onnx::TensorInfo& info : session.outputs()) model.outputs.push_back(describe(info));
  model.has_batch_axis = first_axes.size() == 1 && !first_axes.contains("");
  return model;
}

}  // namespace parley::serving

// ONNX Runtime behind plain tensors, for the engines and for served models.
//
//   PARLEY_ASSIGN_OR_RETURN(const Session session, Session::Open("encoder.onnx"));
//   const Input input = {"ids", ElementType::kInt64, shape, std::as_bytes(std::span(ids))};
//   PARLEY_ASSIGN_OR_RETURN(const auto outputs, session.Run({&input, 1}, output_names));
//   std::span<const float> embedding = outputs[0].values<float>();
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace Ort {
struct Session;
}

namespace parley::onnx {

// Numbered as in onnx.proto. A model may also have types that are not named here.
enum class ElementType {
  kNone = 0,  // a sequence or a map, not a tensor
  kFp32,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFp16,
  kFp64,
  kUint32,
  kUint64,
  kBf16 = 16,
};

// An input or output as the model declares it.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::kNone;
  std::vector<int64_t> shape;  // -1 is dynamic; empty for a scalar, or if the rank is unknown
  std::string first_axis;      // the symbolic name of that dimension, such as "batch", or empty
  bool optional = false;       // the model has a default for this input
};

// A view of the caller's tensor, in row-major order. Numbers are not copied.
struct Input {
  const char* name = nullptr;
  ElementType type = ElementType::kNone;
  std::span<const int64_t> shape;
  std::span<const std::byte> bytes;
  std::vector<std::string_view> strings;  // for kString, instead of `bytes`
};

// A result, whose numbers stay in ONNX Runtime's buffer.
struct Output {
  // T must be the C++ type of `type`.
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  ElementType type = ElementType::kNone;
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;
  std::vector<std::string> strings;   // for kString, instead of `bytes`
  std::shared_ptr<const void> owner;  // keeps `bytes` alive
};

// Numbered as ONNX Runtime's GraphOptimizationLevel.
enum class GraphOptimization { kNone, kBasic, kExtended, kAll = 99 };

// A loaded model. Thread-safe, and copies share the model. It computes on the calling thread.
class Session {
 public:
  static absl::StatusOr<Session> Open(const std::filesystem::path& file,
                                      GraphOptimization optimization = GraphOptimization::kAll);
  // For a graph that was made from `file` in memory, and whose inputs keep changing in size.
  static absl::StatusOr<Session> OpenPart(std::string_view model,
                                          const std::filesystem::path& file);

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  // Gives the named outputs in that order. INVALID_ARGUMENT if the inputs do not fit the model.
  absl::StatusOr<std::vector<Output>> Run(std::span<const Input> inputs,
                                          std::span<const std::string> output_names) const;

 private:
  explicit Session(std::shared_ptr<Ort::Session> session);

  std::shared_ptr<Ort::Session> session_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
};

}  // namespace parley::onnx

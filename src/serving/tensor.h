#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"

namespace parley::serving {

// Numbered as in model_config.proto.
enum class DataType {
  kInvalid,
  kBool,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFp16,
  kFp32,
  kFp64,
  kBytes,
  kBf16,
};

// The protocol's names, such as "FP32". An unknown name gives kInvalid.
std::string_view DataTypeName(DataType type);
DataType DataTypeNamed(std::string_view name);
// As in config.pbtxt, such as "TYPE_FP32".
std::string ConfigName(DataType type);

// The size of one element, or 0 for BYTES.
size_t ElementBytes(DataType type);

// Calls `visit` with a zero of the type's C++ number. False if it has none.
template <typename Visit>
bool VisitNumberType(DataType type, const Visit& visit) {
  const auto is = [&](DataType candidate, auto zero) {
    if (type == candidate) visit(zero);
    return type == candidate;
  };
  return is(DataType::kUint8, uint8_t{}) || is(DataType::kUint16, uint16_t{}) ||
         is(DataType::kUint32, uint32_t{}) || is(DataType::kUint64, uint64_t{}) ||
         is(DataType::kInt8, int8_t{}) || is(DataType::kInt16, int16_t{}) ||
         is(DataType::kInt32, int32_t{}) || is(DataType::kInt64, int64_t{}) ||
         is(DataType::kFp32, float{}) || is(DataType::kFp64, double{});
}

// The bytes of one element.
template <typename Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

using Shape = absl::InlinedVector<int64_t, 4>;

// Such as "[1, 8160]".
std::string ShapeText(std::span<const int64_t> shape);

struct Tensor {
  std::string name;
  DataType type = DataType::kInvalid;
  Shape shape;
  // Row-major and little-endian. A BYTES element is a 4-byte length and then that many bytes.
  std::string data;
};

// The Tensor or TensorSpec with that name, or null.
template <typename Tensors>
auto* FindTensor(Tensors& tensors, std::string_view name) {
  const auto found = std::ranges::find_if(tensors, [&](auto& each) { return each.name == name; });
  return found == tensors.end() ? nullptr : &*found;
}

// Adds a tensor's name to a list that must have no duplicates.
inline void AddOnce(const std::string& name, std::vector<std::string>& names) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// Whether the shape matches `dims`, in which -1 is any size.
bool ShapeFits(const Shape& shape, const Shape& dims);

// Whether `data` holds exactly the elements that the type and shape call for.
absl::Status CheckContents(const Tensor& tensor);

void AppendBytesElement(std::string_view element, std::string& data);

// Removes the first element from `data`; nothing if that element is cut short.
std::optional<std::string_view> TakeBytesElement(std::string_view& data);

}  // namespace parley::serving

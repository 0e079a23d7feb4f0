#include "serving/tensor.h"

#include <array>
#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::serving {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are copied as they lie");

struct TypeFacts {
  std::string_view name;
  size_t width;
};

constexpr auto kTypes = std::to_array<TypeFacts>({
    {"INVALID", 0},
    {"BOOL", 1},
    {"UINT8", 1},
    {"UINT16", 2},
    {"UINT32", 4},
    {"UINT64", 8},
    {"INT8", 1},
    {"INT16", 2},
    {"INT32", 4},
    {"INT64", 8},
    {"FP16", 2},
    {"FP32", 4},
    {"FP64", 8},
    {"BYTES", 0},
    {"BF16", 2},
});

const TypeFacts& FactsOf(DataType type) {
  const auto index = static_cast<size_t>(type);
  return kTypes[index < kTypes.size() ? index : 0];
}

absl::Status Malformed(const Tensor& tensor, std::string_view fault) {
  return Invalid("input ", Quote(tensor.name), " of shape ", ShapeText(tensor.shape), " ", fault);
}

absl::Status CheckBytesElements(const Tensor& tensor, uint64_t expected) {
  uint64_t found = 0;
  for (std::string_view rest = tensor.data; !rest.empty(); ++found) {
    if (!TakeBytesElement(rest)) {
      return Malformed(tensor, "has an element whose 4-byte length runs past the end of the data");
    }
  }
  if (found == expected) return absl::OkStatus();
  return Malformed(tensor, absl::StrCat("needs ", expected, " elements, but has ", found));
}

}  // namespace

std::string_view DataTypeName(DataType type) { return FactsOf(type).name; }

std::string ConfigName(DataType type) {
  return absl::StrCat("TYPE_", type == DataType::kBytes ? "STRING" : DataTypeName(type));
}

size_t ElementBytes(DataType type) { return FactsOf(type).width; }

DataType DataTypeNamed(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DataType>(i);
  }
  return DataType::kInvalid;
}

std::string ShapeText(std::span<const int64_t> shape) {
  constexpr size_t kMaxShown = 8;
  const bool cut = shape.size() > kMaxShown;
  return absl::StrCat("[", absl::StrJoin(cut ? shape.first(kMaxShown) : shape, ", "),
                      cut ? ", ...]" : "]");
}

bool ShapeFits(const Shape& shape, const Shape& dims) {
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == -1 || size == wanted; };
  return std::ranges::equal(shape, dims, fits);
}

absl::Status CheckContents(const Tensor& tensor) {
  uint64_t size = tensor.type == DataType::kBytes ? 1 : FactsOf(tensor.type).width;
  for (const int64_t dimension : tensor.shape) {
    if (dimension < 0) return Malformed(tensor, "has a negative dimension; give its real size");
    if (__builtin_mul_overflow(size, dimension, &size)) {
      return Malformed(tensor, "has too many elements");
    }
  }
  if (tensor.type == DataType::kBytes) return CheckBytesElements(tensor, size);
  if (size == tensor.data.size()) return absl::OkStatus();
  return Malformed(tensor, absl::StrCat("needs ", size, " bytes of ", DataTypeName(tensor.type),
                                        ", but has ", tensor.data.size()));
}

void AppendBytesElement(std::string_view element, std::string& data) {
  const auto length = std::bit_cast<std::array<char, 4>>(static_cast<uint32_t>(element.size()));
  absl::StrAppend(&data, std::string_view(length.data(), length.size()), element);
}

std::optional<std::string_view> TakeBytesElement(std::string_view& data) {
  uint32_t length = 0;
  if (data.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, data.data(), sizeof(length));
  if (data.size() - sizeof(length) < length) return std::nullopt;
  const std::string_view element = data.substr(sizeof(length), length);
  data.remove_prefix(sizeof(length) + length);
  return element;
}

}  // namespace parley::serving

#include "frontend/kserve/json_tensors.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "json/text.h"

namespace parley::frontend::kserve {
namespace {

using serving::DataType;
using serving::Tensor;
using Kind = JsonView::Kind;

// The upper half of a float.
struct Bf16 {
  Bf16() = default;
  explicit Bf16(double number) {
    const auto whole = std::bit_cast<uint32_t>(static_cast<float>(number));
    bits = (whole + 0x7FFF + ((whole >> 16) & 1)) >> 16;  // round to nearest, ties to even
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits = 0;
};

// Calls `visit` with a zero of the elements' type, for all but BYTES.
template <typename Visit>
void VisitElementType(DataType type, const Visit& visit) {
  if (type == DataType::kBool) visit(false);
  if (type == DataType::kFp16) visit(_Float16{});
  if (type == DataType::kBf16) visit(Bf16{});
  serving::VisitNumberType(type, visit);
}

template <typename Element>
std::optional<Element> ElementOf(JsonView value) {
  if constexpr (std::is_same_v<Element, bool>) {
    return value.is(Kind::kBool) ? std::optional(value.text() == "true") : std::nullopt;
  } else if constexpr (std::is_integral_v<Element>) {
    return NumberIn<Element>(value.text());
  } else {
    double number = 0;  // underflow gives 0, and overflow infinity
    if (!value.is(Kind::kNumber) || !absl::SimpleAtod(value.text(), &number)) return std::nullopt;
    const auto element = static_cast<Element>(number);
    const bool infinite = std::is_same_v<Element, double> ? std::isinf(number)
                                                          : std::isinf(static_cast<float>(element));
    return infinite && !value.text().ends_with("Infinity") ? std::nullopt : std::optional(element);
  }
}

template <typename Element>
std::string Expected(DataType type) {
  if constexpr (std::is_same_v<Element, bool>) {
    return "true or false";
  } else if constexpr (std::is_integral_v<Element>) {
    return absl::StrCat("an integer from ", +std::numeric_limits<Element>::min(), " to ",
                        +std::numeric_limits<Element>::max());
  } else {
    return absl::StrCat("a number within the range of ", serving::DataTypeName(type));
  }
}

template <typename Number>
void AppendNumber(Number number, std::string& json) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (!std::isfinite(number)) {
      json += std::isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
      return;
    }
  }
  std::array<char, 32> text{};
  json.append(text.data(), std::to_chars(text.begin(), text.end(), number).ptr);
}

template <typename Element>
void AppendElement(const char* bytes, std::string& json) {
  if constexpr (std::is_same_v<Element, bool>) {
    json += *bytes != 0 ? "true" : "false";
  } else {
    std::array<char, sizeof(Element)> copy{};
    std::memcpy(copy.data(), bytes, copy.size());
    const auto element = std::bit_cast<Element>(copy);
    if constexpr (std::is_integral_v<Element> || std::is_same_v<Element, double>) {
      AppendNumber(element, json);
    } else {
      AppendNumber(static_cast<float>(element), json);
    }
  }
}

}  // namespace

absl::StatusOr<std::string> ReadBase64(JsonView string, std::string_view name) {
  std::string bytes;
  if (string.is(Kind::kString) && absl::Base64Unescape(string.String(), &bytes)) return bytes;
  return string.Refuse(name, "a string in base64");
}

absl::StatusOr<int64_t> ReadElements(JsonView elements, Tensor& tensor) {
  int64_t count = 0;
  const auto name = [&] {
    return absl::StrCat("element ", count, " of input ", Quote(tensor.name));
  };
  absl::Status status;
  if (tensor.type == DataType::kBytes) {
    status = elements.ForEachLeaf([&](JsonView value) -> absl::Status {
      if (const JsonView encoded = value["b64"]; !encoded.is(Kind::kNull)) {
        PARLEY_ASSIGN_OR_RETURN(const std::string bytes, ReadBase64(encoded, name()));
        serving::AppendBytesElement(bytes, tensor.data);
      } else if (value.is(Kind::kString) || value.is(Kind::kObject)) {
        serving::AppendBytesElement(value.String(), tensor.data);
      } else {
        return value.Refuse(name(), R"(a string, or {"b64": BASE64})");
      }
      ++count;
      return absl::OkStatus();
    });
  }
  VisitElementType(tensor.type, [&]<typename Element>(Element) {
    status = elements.ForEachLeaf([&](JsonView value) {
      const std::optional<Element> element = ElementOf<Element>(value);
      if (!element) return value.Refuse(name(), Expected<Element>(tensor.type));
      tensor.data.append(reinterpret_cast<const char*>(&*element), sizeof(Element));
      ++count;
      return absl::OkStatus();
    });
  });
  PARLEY_RETURN_IF_ERROR(status);
  return count;
}

absl::StatusOr<size_t> AppendElements(const Tensor& tensor, std::string& json) {
  size_t count = 0;
  if (tensor.type == DataType::kBytes) {
    for (std::string_view data = tensor.data; const auto bytes = serving::TakeBytesElement(data);) {
      if (!IsUtf8(*bytes)) {
        return Invalid("output ", Quote(tensor.name),
                       " is not UTF-8, so JSON cannot hold it; ask infer for it with the "
                       "parameter binary_data");
      }
      if (count++ > 0) json += ',';
      AppendJsonString(*bytes, json);
    }
  }
  VisitElementType(tensor.type, [&]<typename Element>(Element) {
    for (; count < tensor.data.size() / sizeof(Element); ++count) {
      if (count > 0) json += ',';
      AppendElement<Element>(&tensor.data[count * sizeof(Element)], json);
    }
  });
  return count;
}

void AppendReal(float number, std::string& json) { AppendNumber(number, json); }
void AppendReal(double number, std::string& json) { AppendNumber(number, json); }

}  // namespace parley::frontend::kserve

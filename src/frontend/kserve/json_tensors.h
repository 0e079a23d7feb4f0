// A tensor's elements, to and from JSON.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "frontend/kserve/json_view.h"
#include "serving/tensor.h"

namespace parley::frontend::kserve {

// The number, if the whole text is one that the type can hold.
template <typename Number>
std::optional<Number> NumberIn(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// The bytes of a string in base64. `name` is for the error.
absl::StatusOr<std::string> ReadBase64(JsonView string, std::string_view name);

// Appends the elements, however they are nested, to the tensor's data, and gives their number.
absl::StatusOr<int64_t> ReadElements(JsonView elements, serving::Tensor& tensor);

// Appends the elements with commas between, and gives their count. Fails for BYTES that are not
// UTF-8.
absl::StatusOr<size_t> AppendElements(const serving::Tensor& tensor, std::string& json);

// Appends the shortest text that parses back to the same number.
void AppendReal(float number, std::string& json);
void AppendReal(double number, std::string& json);

}  // namespace parley::frontend::kserve

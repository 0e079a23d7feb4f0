#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "json/limits.h"

namespace parley::serving {

using Parameter = std::variant<bool, int64_t, double, std::string>;
using Parameters = std::vector<std::pair<std::string, Parameter>>;

// A parameter's value, read as the type that its name calls for. Clients differ in which types they
// can send, so 8000, 8000.0 and "8000" are the same.
class ParameterValue {
 public:
  ParameterValue(std::string_view name, const Parameter& value) : name_(name), value_(value) {}

  const Parameter& raw() const { return value_; }

  absl::StatusOr<int> Integer(int least, int most) const {
    double number = NAN;
    if (const auto* integer = std::get_if<int64_t>(&value_)) number = static_cast<double>(*integer);
    if (const auto* real = std::get_if<double>(&value_)) number = *real;
    const auto* text = std::get_if<std::string>(&value_);
    if ((text == nullptr || absl::SimpleAtod(*text, &number)) && number >= least &&
        number <= most && number == std::floor(number)) {
      return static_cast<int>(number);
    }
    return Refuse(absl::StrCat("a whole number from ", least, " to ", most));
  }

  absl::StatusOr<bool> Bool() const {
    if (bool truth = false; absl::SimpleAtob(Text(), &truth)) return truth;
    return Refuse("true or false");
  }

  template <typename T>
  absl::StatusOr<T> Json(std::optional<T> (*parse)(std::string_view),
                         std::string_view expected) const {
    const std::string text = Text();
    if (text.size() > kMaxJsonParameterBytes) {
      return Refuse(absl::StrCat("at most ", kMaxJsonParameterBytes, " bytes long"));
    }
    if (std::optional<T> parsed = parse(text)) return *std::move(parsed);
    return Refuse(expected);
  }

  std::string Text() const {
    if (const auto* truth = std::get_if<bool>(&value_)) return *truth ? "true" : "false";
    if (const auto* integer = std::get_if<int64_t>(&value_)) return absl::StrCat(*integer);
    if (const auto* real = std::get_if<double>(&value_)) return absl::StrCat(*real);
    return std::get<std::string>(value_);
  }

  absl::Status Refuse(std::string_view expected) const {
    return Blame(
        name_, Invalid("the parameter ", name_, " is ", Quote(Text()), ", but must be ", expected));
  }

 private:
  std::string_view name_;
  const Parameter& value_;
};

}  // namespace parley::serving

#pragma once

#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/quote.h"
#include "serving/config_issues.h"
#include "serving/model.h"

namespace parley::serving {

// Hands out each parameter of a config once, so that what is left at the end was not understood.
class ConfigParameters {
 public:
  ConfigParameters(const ModelSpec& spec, ConfigIssues& issues) : issues_(issues) {
    for (const auto& [key, value] : spec.parameters) {
      const std::string name =
          absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(key)), {{"-", "_"}});
      if (!values_.emplace(name, absl::StripAsciiWhitespace(value)).second) {
        issues_.AddError("parameter " + name, "given in two spellings", "given once");
      }
    }
  }

  std::optional<std::string> Take(const std::string& name) {
    auto node = values_.extract(name);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

  std::optional<float> TakePositive(const std::string& name) {
    const std::optional<std::string> text = Take(name);
    if (!text) return std::nullopt;
    float value = 0;
    if (absl::SimpleAtof(*text, &value) && std::isfinite(value) && value > 0) return value;
    issues_.AddError("parameter " + name, Quote(*text), "a number above 0, such as 7 or 1.5");
    return std::nullopt;
  }

  std::optional<int> TakeInteger(const std::string& name, int least) {
    const std::optional<std::string> text = Take(name);
    if (!text) return std::nullopt;
    if (int value = 0; absl::SimpleAtoi(*text, &value) && value >= least) return value;
    issues_.AddError(
        "parameter " + name, Quote(*text),
        absl::StrCat("a whole number from ", least, " to ", std::numeric_limits<int>::max()));
    return std::nullopt;
  }

  void ReportRest() {
    for (const auto& [name, value] : values_) {
      issues_.warnings.push_back(
          absl::StrCat("the parameter ", Quote(name), " is unknown and has no effect"));
    }
  }

 private:
  std::map<std::string, std::string> values_;
  ConfigIssues& issues_;
};

}  // namespace parley::serving

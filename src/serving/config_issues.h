#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "serving/model.h"

namespace parley::serving {

// The errors and warnings in a model's config, gathered so that all are reported together.
struct ConfigIssues {
  std::vector<std::string> errors;    // the model cannot load
  std::vector<std::string> warnings;  // the model runs, but not as configured
  std::vector<std::string> unused;    // the names of settings that do not apply

  template <typename Value>
  void AddError(std::string_view field, const Value& found, std::string_view allowed) {
    errors.push_back(absl::StrCat(field, " is ", found, ", but must be ", allowed));
  }

  // Checks the name and the type of a tensor that a config declares. `match` is the tensor of that
  // name among the model's `known` ones, or null.
  void CheckTensor(std::string_view kind, const TensorSpec& declared, const TensorSpec* match,
                   const std::vector<TensorSpec>& known) {
    if (match == nullptr) {
      AddError(absl::StrCat(kind, ": name"), Quote(declared.name), "one of " + NamesOf(known));
    } else if (declared.type != match->type) {
      AddError(absl::StrCat(kind, " ", match->name, ": data_type"), ConfigName(declared.type),
               ConfigName(match->type));
    }
  }
};

}  // namespace parley::serving

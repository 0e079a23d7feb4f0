#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"

namespace parley::serving {

// What checking a model's configuration turns up. All of it is reported together.
struct Findings {
  std::vector<std::string> faults;    // the model cannot load
  std::vector<std::string> warnings;  // it runs otherwise than configured
  std::vector<std::string> unused;    // the names of settings that do not apply

  template <typename Value>
  void Fault(std::string_view field, const Value& found, std::string_view allowed) {
    faults.push_back(absl::StrCat(field, " is ", found, ", but must be ", allowed));
  }
};

}  // namespace parley::serving

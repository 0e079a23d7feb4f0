// A value in a request's body, with the path by which errors name it. Slow to compile.
#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "frontend/openai/errors.h"
#include "json/json.h"
#include "serving/errors.h"
#include "serving/quote.h"

namespace parley::frontend::openai {

// A null counts as left out.
class Field {
 public:
  explicit Field(const Json& body) : json_(&body) {}

  Field operator[](std::string_view key) const {
    return {given() ? Member(*json_, key) : nullptr,
            absl::StrCat(path_, path_.empty() ? "" : ".", key)};
  }
  // Of a list that has it.
  Field Item(size_t index) const {
    const Json& item = (*json_)[index];
    return {item.is_null() ? nullptr : &item, absl::StrCat(path_, "[", index, "]")};
  }

  bool given() const { return json_ != nullptr; }
  bool is_text() const { return given() && json_->is_string(); }
  bool is_list() const { return given() && json_->is_array(); }
  bool is_object() const { return given() && json_->is_object(); }
  size_t size() const { return given() ? json_->size() : 0; }
  const Json& json() const { return *json_; }
  // Empty unless it is a string.
  std::string_view text() const {
    return is_text() ? std::string_view(json_->get_ref<const std::string&>()) : "";
  }

  absl::Status Fault(std::string_view predicate) const {
    return Blame(path_, serving::Invalid(path_, " ", predicate));
  }

  absl::Status Expect(bool fits, std::string_view expected) const {
    if (fits) return absl::OkStatus();
    std::string found = "missing";
    if (is_list()) {
      found = absl::StrCat("a list of ", size(), size() == 1 ? " item" : " items");
    } else if (given()) {
      found = is_object() ? "an object" : is_text() ? serving::Quote(text()) : JsonText(*json_);
    }
    return Fault(absl::StrCat("is ", found, ", but must be ", expected));
  }

  // The rest pass a value that is left out.

  absl::Status CheckText() const { return Expect(!given() || is_text(), "a string"); }
  absl::Status CheckObject() const { return Expect(!given() || is_object(), "an object"); }

  absl::Status CheckNumber(double least, double most, bool whole = false) const {
    if (!given()) return absl::OkStatus();
    const double number = json_->is_number() ? json_->get<double>() : NAN;
    const auto spelled = [whole](double bound) {
      return whole ? absl::StrCat(static_cast<int64_t>(bound)) : absl::StrCat(bound);
    };
    if (number >= least && number <= most && (!whole || number == std::floor(number))) {
      return absl::OkStatus();
    }
    return Expect(false, absl::StrCat(whole ? "a whole number" : "a number", " from ",
                                      spelled(least), " to ", spelled(most)));
  }

  absl::Status Read(int least, int most, int& number) const {
    absl::Status status = CheckNumber(least, most, /*whole=*/true);
    if (status.ok() && given()) number = json_->get<int>();
    return status;
  }

  absl::Status Read(bool& flag) const {
    if (given() && json_->is_boolean()) flag = json_->get<bool>();
    return Expect(!given() || json_->is_boolean(), "true or false");
  }

 private:
  Field(const Json* json, std::string path) : json_(json), path_(std::move(path)) {}

  const Json* json_;
  std::string path_;
};

}  // namespace parley::frontend::openai

// A value in a request's body, with the path by which errors name it. Slow to compile.
#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/errors.h"
#include "base/quote.h"
#include "frontend/openai/errors.h"
#include "json/json.h"

namespace parley::frontend::openai {

class Field {
 public:
  // An error of the audio API quotes the value as JSON, and has a code.
  enum class Api { kText, kAudio };

  Field(const Json* json, Api api, std::string path = "")
      : json_(json), api_(api), path_(std::move(path)) {}

  Field operator[](std::string_view key) const {
    const bool has = is_object() && json_->contains(key);
    return {has ? &json_->at(key) : nullptr, api_,
            absl::StrCat(path_, path_.empty() ? "" : ".", key)};
  }
  // The field must be a list with that index.
  Field Item(size_t index) const {
    return {&(*json_)[index], api_, absl::StrCat(path_, "[", index, "]")};
  }

  // A null is present, but not given.
  bool present() const { return json_ != nullptr; }
  bool given() const { return present() && !json_->is_null(); }
  bool is_text() const { return given() && json_->is_string(); }
  bool is_list() const { return given() && json_->is_array(); }
  bool is_object() const { return given() && json_->is_object(); }
  size_t size() const { return given() ? json_->size() : 0; }
  const Json& json() const { return *json_; }
  // The string, or empty for any other value.
  std::string_view text() const {
    return is_text() ? std::string_view(json_->get_ref<const std::string&>()) : "";
  }

  absl::Status Fault(std::string_view predicate) const {
    return Blame(path_, Invalid(path_, " ", predicate));
  }

  absl::Status Expect(bool fits, std::string_view expected) const {
    return fits ? absl::OkStatus() : Refuse(expected);
  }

  absl::Status Refuse(std::string_view expected) const {
    std::string found = "missing";
    if (api_ == Api::kAudio) {
      if (present()) found = Shorten(JsonText(*json_), 60);
    } else if (is_list()) {
      found = absl::StrCat("a list of ", size(), size() == 1 ? " item" : " items");
    } else if (given()) {
      found = is_object() ? "an object" : is_text() ? Quote(text()) : JsonText(*json_);
    }
    absl::Status fault = Fault(absl::StrCat("is ", found, ", but must be ", expected));
    if (api_ == Api::kText) return fault;
    return WithCode(std::move(fault), present() ? "invalid_value" : "missing_required_parameter");
  }

  // The checks below accept a value that is not given.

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
    return Refuse(absl::StrCat(whole ? "a whole number" : "a number", " from ", spelled(least),
                               " to ", spelled(most)));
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
  const Json* json_;
  Api api_;
  std::string path_;
};

}  // namespace parley::frontend::openai

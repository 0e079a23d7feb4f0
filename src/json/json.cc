#include "json/json.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.h"

namespace parley {
namespace {

// An ordered object compares each new key with all before it, so that work needs a bound too.
constexpr size_t kKeyComparisonsPerValue = 16;
constexpr size_t kMaxCauseBytes = 200;

// Builds the tree from the parser's events, and stops at the first limit that is passed. The
// library's own callback parser would do, but it takes quadratic time on a list of objects.
class BoundedBuilder final : public Json::json_sax_t {
 public:
  BoundedBuilder(std::string_view what, const JsonLimits& limits) : what_(what), limits_(limits) {}

  absl::StatusOr<Json> Result() && {
    if (!status_.ok()) return status_;
    return std::move(root_);
  }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t&) override { return Add(value); }
  bool string(string_t& value) override { return Add(std::move(value)); }
  bool binary(binary_t& value) override { return Add(std::move(value)); }
  bool start_object(size_t) override { return Open(Json::value_t::object); }
  bool start_array(size_t) override { return Open(Json::value_t::array); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(string_t& key) override {
    Json& object = *open_.back();
    if (object.size() == JsonLimits::kMaxKeys) {
      return Fail(" has more than ", JsonLimits::kMaxKeys, " keys in an object; send fewer");
    }
    key_comparisons_ += object.size();
    if (key_comparisons_ > kKeyComparisonsPerValue * limits_.values) {
      return Fail(" has objects with too many keys; send fewer");
    }
    slot_ = &object[key];
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // Drops the library's tag at the front, and the client's own bytes at the end.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    return Fail(" is not valid JSON: ",
                cause.substr(0, std::min(cause.find("; last read"), kMaxCauseBytes)));
  }

 private:
  bool Add(Json value) {
    if (!open_.empty()) {
      if (++values_ > limits_.values) {
        return Fail(" has more than ", limits_.values, " JSON values; send fewer");
      }
      if (open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    }
    *slot_ = std::move(value);
    return true;
  }

  bool Open(Json::value_t type) {
    if (open_.size() == limits_.depth) status_ = JsonTooDeep(what_, limits_);
    if (!status_.ok() || !Add(type)) return false;
    open_.push_back(slot_);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  template <typename... Pieces>
  bool Fail(const Pieces&... pieces) {
    status_ = Invalid(what_, pieces...);
    return false;
  }

  const std::string_view what_;
  const JsonLimits limits_;
  absl::Status status_;
  Json root_;
  Json* slot_ = &root_;      // where the next value goes
  std::vector<Json*> open_;  // the containers around it
  size_t values_ = 0;
  size_t key_comparisons_ = 0;
};

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text, std::string_view what,
                               const JsonLimits& limits) {
  BoundedBuilder builder(what, limits);
  Json::sax_parse(text, &builder);
  return std::move(builder).Result();
}

absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view what,
                                     const JsonLimits& limits) {
  absl::StatusOr<Json> value = ParseJson(text, what, limits);
  if (!value.ok() || value->is_object()) return value;
  return Invalid(what, " must be a JSON object: its top level is a JSON ", value->type_name(),
                 ", but must be an object");
}

std::string JsonText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<std::vector<std::string>> StringsOf(const Json& value) {
  if (!value.is_array() || !std::ranges::all_of(value, &Json::is_string)) return std::nullopt;
  return value.get<std::vector<std::string>>();
}

const Json* Member(const Json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

}  // namespace parley

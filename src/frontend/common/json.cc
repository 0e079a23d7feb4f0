#include "frontend/common/json.h"

#include <vector>

#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/quote.h"

namespace parley::frontend {
namespace {

using serving::Invalid;

// Each key of an object is compared with those before it.
constexpr size_t kKeyComparisonsForEachValue = 16;

absl::Status CheckSize(std::string_view text, std::string_view what, size_t max_values) {
  std::vector<size_t> keys;  // of each open object or list
  size_t values = 0;
  size_t comparisons = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (c == '{' || c == '[') {
      keys.push_back(0);
      ++values;
      if (keys.size() > kMaxJsonDepth) {
        return Invalid(what, " nests deeper than ", kMaxJsonDepth, " levels; flatten it");
      }
    } else if ((c == '}' || c == ']') && !keys.empty()) {
      keys.pop_back();
    } else if (c == ':' && !keys.empty()) {
      comparisons += keys.back()++;
    } else if (c == ',') {
      ++values;
    }
  }
  if (values > max_values) {
    return Invalid(what, " has more than ", max_values, " JSON values; send fewer");
  }
  if (comparisons > kKeyComparisonsForEachValue * max_values) {
    return Invalid(what, " has objects with too many keys; send fewer");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view what,
                                     size_t max_values) {
  PARLEY_RETURN_IF_ERROR(CheckSize(text, what, max_values));
  try {
    Json value = Json::parse(text);
    if (value.is_object()) return value;
    return Invalid(what, " is a JSON ", value.type_name(), ", but must be an object");
  } catch (const Json::exception& error) {
    // Without the library's tag in front, and the client's own bytes at the end.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    return Invalid(what, " is not valid JSON: ",
                   serving::Shorten(cause.substr(0, cause.find("; last read")), 200));
  }
}

std::string JsonText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json* Member(const Json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

}  // namespace parley::frontend

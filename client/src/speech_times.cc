#include "speech_times.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

namespace parley::client::internal {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

constexpr size_t kMaxDigits = 9;  // so that no sum of times or samples overflows

// Takes a plain decimal number from the front, in units of 10 to the minus `places`.
std::optional<int64_t> TakeNumber(std::string_view& text, int places) {
  const auto take_digits = [&] {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return std::string(digits);
  };
  const std::string whole = take_digits();
  if (whole.empty() || whole.size() > kMaxDigits) return std::nullopt;
  std::string fraction;
  if (text.substr(0, 1) == ".") {
    text.remove_prefix(1);
    fraction = take_digits();
  }
  fraction.resize(places, '0');
  return std::stoll(whole + fraction);
}

std::string Decimal(int64_t number, size_t places) {
  std::string text = std::to_string(number);
  if (places == 0) return text;
  if (text.size() <= places) text.insert(0, places + 1 - text.size(), '0');
  return text.insert(text.size() - places, ".");
}

// A time in milliseconds (`scale` 1000) or an index (1). Nothing if it is missing or out of range.
std::optional<int64_t> NumberOf(const Struct& object, const std::string& key, double scale) {
  const auto found = object.fields().find(key);
  if (found == object.fields().end() || found->second.kind_case() != Value::kNumberValue) {
    return std::nullopt;
  }
  const double number = found->second.number_value();
  if (number < 0 || number >= std::pow(10, kMaxDigits)) return std::nullopt;
  return std::llround(number * scale);
}

// Shifts the times and the segment index of the object, and of the objects in its lists.
bool Shift(Struct& object, SpeechPlace origin) {
  for (auto& [key, value] : *object.mutable_fields()) {
    if (key == "start" || key == "end" || key == "segment") {
      const bool is_time = key != "segment";
      const double scale = is_time ? 1000 : 1;
      const std::optional<int64_t> number = NumberOf(object, key, scale);
      if (!number) return false;
      value.set_number_value((*number + (is_time ? origin.milliseconds : origin.segment)) / scale);
    }
    if (!value.has_list_value()) continue;
    for (Value& item : *value.mutable_list_value()->mutable_values()) {
      if (item.has_struct_value() && !Shift(*item.mutable_struct_value(), origin)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Settled> MoveResult(std::string& json, SpeechPlace origin) {
  Struct result;
  if (!google::protobuf::util::JsonStringToMessage(json, &result).ok() || !Shift(result, origin)) {
    return std::nullopt;
  }
  const std::optional<int64_t> start = NumberOf(result, "start", 1000);
  const std::optional<int64_t> end = NumberOf(result, "end", 1000);
  const std::optional<int64_t> segment = NumberOf(result, "segment", 1);
  if (!start || !end || !segment) return std::nullopt;
  // Protobuf does not keep the order of keys, so the server's text stays unless a number changes.
  if (origin.milliseconds != 0 || origin.segment != 0) {
    json.clear();
    if (!google::protobuf::util::MessageToJsonString(result, &json).ok()) return std::nullopt;
  }
  const bool final = (*result.mutable_fields())["final"].bool_value();
  return Settled{final ? SpeechPlace{*end, *segment + 1} : SpeechPlace{*start, *segment}, final};
}

bool MoveCtm(std::string& ctm, SpeechPlace origin, uint64_t sequence_id) {
  const std::array<std::pair<int64_t, int>, 2> fields = {
      {{origin.segment, 0}, {origin.milliseconds / 10, 2}}};
  std::string moved;
  for (std::string_view rest = ctm; !rest.empty();) {
    std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    if (line.find(' ') == std::string_view::npos) return false;
    line.remove_prefix(line.find(' '));
    moved += std::to_string(sequence_id);
    for (const auto& [shift, places] : fields) {
      if (line.substr(0, 1) != " ") return false;
      line.remove_prefix(1);
      const std::optional<int64_t> number = TakeNumber(line, places);
      if (!number) return false;
      moved += " " + Decimal(*number + shift, places);
    }
    moved += line;
  }
  ctm = std::move(moved);
  return true;
}

}  // namespace parley::client::internal

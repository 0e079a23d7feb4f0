#include "speech_times.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <utility>

namespace parley::client::internal {
namespace {

// Takes a plain decimal number from the front, in units of 10 to the minus `places`.
std::optional<int64_t> TakeNumber(std::string_view& text, int places) {
  constexpr size_t kMaxDigits = 9;  // so that no sum of times or samples overflows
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

// Up to the next sign of JSON's structure, or a whole string.
std::string_view TakeToken(std::string_view& json) {
  size_t size = std::max<size_t>(json.find_first_of("\"{}[]:, \t\r\n"), 1);
  if (json.front() == '"') {
    while (size < json.size() && json[size] != '"') size += json[size] == '\\' ? 2 : 1;
    ++size;
  }
  const std::string_view token = json.substr(0, size);
  json.remove_prefix(token.size());
  return token;
}

}  // namespace

std::optional<Settled> MoveResult(std::string& json, SpeechPlace origin) {
  std::string moved;
  Settled settled;
  std::optional<int64_t> start;
  std::optional<int64_t> end;
  std::optional<int64_t> segment;
  std::string_view previous;
  std::string_view key;  // of the value that comes next
  int64_t depth = 0;
  for (std::string_view rest = json; !rest.empty();) {
    std::string_view token = TakeToken(rest);
    if (std::isspace(static_cast<unsigned char>(token.front())) != 0) continue;
    const std::string_view owner = std::exchange(key, token == ":" ? previous : "");
    previous = token;
    if (token == "{" || token == "}") depth += token == "{" ? 1 : -1;
    if (depth == 1 && owner == "\"final\"") settled.final = token == "true";
    const bool is_time = owner == "\"start\"" || owner == "\"end\"";
    if (!is_time && owner != "\"segment\"") {
      moved += token;
      continue;
    }
    const int places = is_time ? 3 : 0;
    std::optional<int64_t> number = TakeNumber(token, places);
    if (!number || !token.empty()) return std::nullopt;
    *number += is_time ? origin.milliseconds : origin.segment;
    moved += Decimal(*number, places);
    if (depth != 1) continue;
    if (is_time) (owner == "\"end\"" ? end : start) = number;
    if (!is_time) segment = number;
  }
  if (!start || !end || !segment) return std::nullopt;
  settled.place = settled.final ? SpeechPlace{*end, *segment + 1} : SpeechPlace{*start, *segment};
  json = std::move(moved);
  return settled;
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

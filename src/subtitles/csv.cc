#include "subtitles/csv.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/utf8.h"

namespace parley::subtitles {
namespace {

// Excel takes the full-width signs too.
constexpr auto kFormulaSigns =
    std::to_array<std::string_view>({"=", "+", "-", "@", "＝", "＋", "－", "＠"});

bool StartsFormula(std::string_view text) {
  return std::ranges::any_of(kFormulaSigns, [&](auto sign) { return text.starts_with(sign); });
}

}  // namespace

std::string CsvCell(std::string_view text) {
  std::string bytes(text);
  std::string valid;
  MoveCharacters(bytes, valid);
  if (!bytes.empty()) valid += kReplacement;
  std::ranges::replace_if(valid, absl::ascii_iscntrl, ' ');

  std::string cell = "\"";
  bool at_start = true;
  for (std::string_view rest = valid; !rest.empty(); rest.remove_prefix(1)) {
    const char c = rest.front();
    if (at_start && StartsFormula(rest)) cell += '\'';
    // Where lists are separated by semicolons, Excel starts a cell at each, even within the quotes.
    at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
    cell.append(c == '"' ? 2 : 1, c);
  }
  return cell + '"';
}

std::string CsvRow(std::string_view file, int channel, const Transcript& utterance) {
  if (utterance.words.empty()) return "";
  return absl::StrFormat("%s,%d,%.3f,%.3f,%s\r\n", CsvCell(file), std::max(channel, 1),
                         utterance.words.front().start, utterance.words.back().end,
                         CsvCell(utterance.text));
}

}  // namespace parley::subtitles

#include "cli/transcribe/csv.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/utf8.h"

namespace parley::cli {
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

}  // namespace parley::cli

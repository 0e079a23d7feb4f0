#include "cli/common/list_file.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/utf8.h"

namespace parley::cli {
namespace {

constexpr std::string_view kSeparators = " \t,;";
constexpr std::string_view kNoBreakSpace = "\u00a0";
// Comments, and the line that tells Excel a file's separator.
constexpr std::array kIgnoredStarts = {"# ", "// ", "sep="};

std::string_view Trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSeparators)));
    text = text.substr(0, text.find_last_not_of(kSeparators) + 1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

}  // namespace

absl::StatusOr<std::vector<TextLine>> ReadListFile(const std::filesystem::path& path,
                                                   size_t max_bytes) {
  PARLEY_ASSIGN_OR_RETURN(std::vector<TextLine> lines, ReadTextLines(path, max_bytes));
  std::erase_if(lines, [](const TextLine& line) {
    return line.text == "#" || CleanCell(line.text).empty() ||
           std::ranges::any_of(kIgnoredStarts, [&](auto s) { return line.text.starts_with(s); });
  });
  for (const TextLine& line : lines) {
    // In a reference, these would count as words.
    if (line.text.starts_with("```") || line.text.ends_with('\x1a')) {
      return LineError(path, line, "this has a Markdown fence or a DOS end mark; remove it");
    }
  }
  return lines;
}

std::string CleanCell(std::string_view text) {
  text = Trim(text);
  if (text.size() < 2 || text.front() != '"' || text.back() != '"') return std::string(text);
  return absl::StrReplaceAll(Trim(text.substr(1, text.size() - 2)), {{"\"\"", "\""}});
}

std::string UnquoteLine(std::string_view line) {
  const bool one_cell = line.starts_with('"') && line.find('"', 1) == line.size() - 1;
  return one_cell ? CleanCell(line) : std::string(line);
}

std::pair<std::string, std::string> SplitKey(std::string_view line) {
  const std::string text = UnquoteLine(Trim(line));
  const size_t end =
      std::min({text.size(), text.find_first_of(kSeparators), text.find(kNoBreakSpace)});
  return {CleanCell(text.substr(0, end)), CleanCell(text.substr(end))};
}

absl::Status CheckUtf8(const std::filesystem::path& path, const std::vector<TextLine>& lines) {
  const auto line = std::ranges::find_if_not(lines, IsUtf8, &TextLine::text);
  if (line == lines.end()) return absl::OkStatus();
  return LineError(path, *line, "this is not UTF-8; save the file as that");
}

absl::Status FileError(const std::filesystem::path& path, std::string_view problem) {
  return Invalid(path.string(), " ", problem);
}

absl::Status LineError(const std::filesystem::path& path, const TextLine& line,
                       std::string_view problem) {
  return Invalid(path.string(), ", line ", line.number, ": ", problem);
}

}  // namespace parley::cli

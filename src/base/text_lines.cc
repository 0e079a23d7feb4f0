#include "base/text_lines.h"

#include <unicode/unistr.h>

#include <cstdint>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace parley {

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, size_t max_bytes) {
  PARLEY_ASSIGN_OR_RETURN(std::string text, ReadFile(path, max_bytes));
  bool damaged = false;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    const icu::UnicodeString decoded(text.data(), static_cast<int32_t>(text.size()), "UTF-16");
    damaged = decoded.isBogus() || decoded.indexOf(u'\uFFFD') >= 0;
    text = decoded.toUTF8String<std::string>();
  }
  if (damaged || text.find('\0') != std::string::npos) {
    return Invalid(path.string(), " is not a text file; save it as UTF-8");
  }
  // Joined files can have a byte-order mark at the start of any line.
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\xEF\xBB\xBF", ""}});
}

absl::StatusOr<std::vector<TextLine>> ReadTextLines(const std::filesystem::path& path,
                                                    size_t max_bytes) {
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, max_bytes));
  std::vector<TextLine> lines;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty()) lines.push_back({number, std::string(line)});
  }
  return lines;
}

}  // namespace parley

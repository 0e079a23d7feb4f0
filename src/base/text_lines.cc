#include "base/text_lines.h"

#include <iconv.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace parley {
namespace {

std::optional<std::string> FromUtf16(std::string utf16) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string utf8(utf16.size() * 2, '\0');
  char* in = utf16.data();
  char* out = utf8.data();
  size_t in_left = utf16.size();
  size_t out_left = utf8.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) return std::nullopt;
  utf8.resize(utf8.size() - out_left);
  return utf8;
}

}  // namespace

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, size_t max_bytes) {
  PARLEY_ASSIGN_OR_RETURN(std::optional<std::string> text, ReadFile(path, max_bytes));
  if (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF")) {
    text = FromUtf16(*std::move(text));
  }
  if (!text || text->find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), " is not a text file; save it as UTF-8"));
  }
  // Joined files can have a byte-order mark at the start of any line.
  return absl::StrReplaceAll(*text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\xEF\xBB\xBF", ""}});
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

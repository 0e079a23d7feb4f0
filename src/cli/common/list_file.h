// The line syntax that lists of phrases, references and recordings share.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/text_lines.h"

namespace parley::cli {

// The file's lines, without comments and a spreadsheet's empty rows and `sep=` line.
absl::StatusOr<std::vector<TextLine>> ReadListFile(const std::filesystem::path& path,
                                                   size_t max_bytes);

// Strips surrounding white space, the separators of empty cells, and a spreadsheet's quotes.
std::string CleanCell(std::string_view text);

// Strips the quotes that a spreadsheet puts around a line of one cell.
std::string UnquoteLine(std::string_view line);

// Splits at the first white space, comma or semicolon, and cleans both parts.
std::pair<std::string, std::string> SplitKey(std::string_view line);

absl::Status CheckUtf8(const std::filesystem::path& path, const std::vector<TextLine>& lines);

absl::Status FileError(const std::filesystem::path& path, std::string_view problem);
absl::Status LineError(const std::filesystem::path& path, const TextLine& line,
                       std::string_view problem);

}  // namespace parley::cli

// What the lists that people write have in common: phrases, references and recordings.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/text_lines.h"

namespace parley::cli {

// The lines that say something: no comments ("# ..."), and no empty rows of a spreadsheet.
absl::StatusOr<std::vector<TextLine>> ReadListFile(const std::filesystem::path& path,
                                                   size_t max_bytes);

// Without surrounding white space, the separators of empty cells, and a spreadsheet's quotes.
std::string CleanCell(std::string_view text);

// Splits at the first white space, comma or semicolon, and cleans both parts.
std::pair<std::string, std::string> SplitKey(std::string_view line);

absl::Status LineError(const std::filesystem::path& path, const TextLine& line,
                       std::string_view problem);

}  // namespace parley::cli

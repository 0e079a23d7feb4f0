// The table of --format csv, after RFC 4180.
#pragma once

#include <string>
#include <string_view>

namespace parley::cli {

inline constexpr std::string_view kCsvHeader = "file,channel,start,end,text\r\n";

// Quoted UTF-8, with an apostrophe before anything that a spreadsheet would run as a formula.
std::string CsvCell(std::string_view text);

}  // namespace parley::cli

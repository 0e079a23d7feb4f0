// The table of a transcript's segments, after RFC 4180.
#pragma once

#include <string>
#include <string_view>

#include "parley/transcript.h"

namespace parley::subtitles {

// Excel reads a file as UTF-8 only if it starts with this.
inline constexpr std::string_view kByteOrderMark = "\uFEFF";
inline constexpr std::string_view kCsvHeader = "file,channel,start,end,text\r\n";

// Quoted UTF-8, with an apostrophe before anything that a spreadsheet would run as a formula.
std::string CsvCell(std::string_view text);

// Empty if the utterance has no words. Mixed channels, which are 0, count as channel 1.
std::string CsvRow(std::string_view file, int channel, const Transcript& utterance);

}  // namespace parley::subtitles

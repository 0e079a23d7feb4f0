// The text of each --format, for one file.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "cli/file_batch.h"

namespace parley::cli {

// One line. With `with_name`, the file's name and a tab come first.
std::string FormatText(const FileResult& result, bool with_name);

// One line, also for a file that failed.
std::string FormatJson(const FileResult& result);

// A line a word: key, channel, start, duration, word, confidence.
std::string FormatCtm(const FileResult& result, std::string_view key);

// An entry of a binary Kaldi archive.
std::string FormatLattice(const FileResult& result, std::string_view key);

// Names recordings for CTM files and archives, whose keys must be distinct single words.
class RecordingKeys {
 public:
  // The file's name without folder and extension; then "-2", "-3" and so on if that is taken.
  std::string Next(const std::string& file);

 private:
  std::map<std::string, int> uses_;
};

}  // namespace parley::cli

// The one reader of text files that people write.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace parley {

// The file as UTF-8 with "\n" line ends. Takes UTF-8 with or without a byte-order mark, UTF-16 with
// one, and LF, CRLF or CR. A file with NUL characters is refused as not text.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, size_t max_bytes);

struct TextLine {
  int number = 0;  // from 1
  std::string text;
};

// The lines of ReadTextFile that are not blank, without their surrounding white space.
absl::StatusOr<std::vector<TextLine>> ReadTextLines(const std::filesystem::path& path,
                                                    size_t max_bytes);

}  // namespace parley

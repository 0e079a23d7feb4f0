#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace parley::cli {

// Reads standard input: on a terminal with editing and a history, which is kept in memory only.
class LineReader {
 public:
  LineReader();
  ~LineReader();

  bool interactive() const { return editor_ != nullptr; }

  // Nullopt at the end of the input. A backslash at a line's end joins the next line to it. On a
  // terminal, a handled signal drops what was typed and gives an empty line.
  absl::StatusOr<std::optional<std::string>> Read();

 private:
  class Editor;

  std::unique_ptr<Editor> editor_;
};

// All of standard input.
absl::StatusOr<std::string> ReadStandardInput();

}  // namespace parley::cli

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace parley::voice {

// Turns an answer, as it is written, into what is read aloud: without Markdown's signs, blocks of
// code, the targets of links, tags or emoji. The result does not depend on how the text is cut.
// A Markdown library would need the whole text first.
class Speakable {
 public:
  // Takes valid UTF-8, and returns the speech that is new.
  std::string Add(std::string_view text, bool last);

  // How much of the written text this much of the speech stands for.
  size_t WrittenBytes(size_t spoken_bytes) const;

 private:
  // Each returns how many bytes it has dealt with, or nothing if it must see more.
  using Taken = std::optional<size_t>;
  Taken TakeLineStart(std::string_view rest);
  Taken TakeInLine(std::string_view rest);
  Taken TakeEmphasis(std::string_view rest);
  Taken SkipThrough(std::string_view rest, char end);
  size_t Say(std::string_view speech, size_t taken);

  std::string written_;
  size_t at_ = 0;
  bool last_ = false;
  bool line_start_ = true;
  bool in_code_ = false;
  char last_said_ = '\n';             // but for spaces
  std::string speech_;                // new
  std::vector<size_t> written_ends_;  // for each byte of the speech
};

}  // namespace parley::voice

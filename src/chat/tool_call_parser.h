#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/delta.h"
#include "parley/engine.h"

namespace parley {

// The calls that an answer may have.
struct CallSyntax {
  ToolFormat format = ToolFormat::kTagged;
  std::vector<std::string> names;
  bool after_text = true;  // if false, an answer that begins as text is text throughout
  bool parallel = true;    // if false, what follows the first call is dropped
};

// Splits an answer into text and calls as it streams. The result does not depend on the chunking.
class ToolCallParser {
 public:
  // `syntax` must outlive the parser.
  explicit ToolCallParser(const CallSyntax& syntax) : syntax_(syntax) {}

  void Feed(std::string_view text);
  // What was held back as the possible start of a call becomes text.
  void Finish();

  // Each gives what has settled since it was last called.
  std::string TakeText() { return std::exchange(text_, {}); }
  std::vector<CallPiece> TakeCalls() { return std::exchange(pieces_, {}); }

  bool has_calls_to_take() const { return !pieces_.empty(); }
  // There has been a call, and the arguments of the last are whole.
  bool called() const { return calls_ > 0 && state_ != State::kArguments; }

 private:
  enum class State { kText, kArguments, kTail, kOnlyText, kOver };

  void FindHead();
  void AddArgument(char c);
  void SkipTail();

  const CallSyntax& syntax_;
  State state_ = State::kText;
  std::string held_;
  std::string text_;
  std::vector<CallPiece> pieces_;
  int calls_ = 0;
  // Within arguments.
  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace parley

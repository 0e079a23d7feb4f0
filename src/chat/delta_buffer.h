#pragma once

#include <optional>
#include <vector>

#include "chat/delta.h"
#include "chat/tool_call_parser.h"
#include "parley/generation.h"

namespace parley {

// Gathers the pieces of an answer until they are sent, and splits their text from their tool calls.
class DeltaBuffer {
 public:
  // `calls` outlives the buffer.
  DeltaBuffer(int candidates, const std::optional<CallSyntax>& calls);

  void Add(const Candidate& piece);
  // Whether there is something to send, and more may follow it.
  bool ready() const;
  std::vector<Delta> Take();

 private:
  std::vector<Candidate> unsent_;
  std::vector<ToolCallParser> parsers_;  // one for each candidate, or none
};

}  // namespace parley

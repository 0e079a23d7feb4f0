#pragma once

#include <string>
#include <vector>

#include "parley/generation.h"

namespace parley {

// Part of a tool call. The pieces of one index add up to the call, and the first has its name.
struct CallPiece {
  int index = 0;
  std::string name;
  std::string arguments;
};

// What one candidate has gained since the previous event.
struct Delta {
  Candidate piece;  // its text leaves out the reasoning and the tool calls
  std::string reasoning;
  std::vector<CallPiece> calls;
  bool called = false;  // the candidate has made a call, and its last call is whole
};

}  // namespace parley

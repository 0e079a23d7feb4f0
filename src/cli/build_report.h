#pragma once

#include <string>

namespace parley::cli {

// What --version prints: the version on a line of its own, and then a fact on each line.
std::string BuildReport();

// The checkout's commit when it was built, or "unknown". Commit.cmake writes the definition.
const char* BuildCommit();

}  // namespace parley::cli

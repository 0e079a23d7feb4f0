#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace parley::cli {

// The words of a text as they are compared: without case, punctuation and marks such as <unk>.
std::vector<std::string> ComparableWords(std::string_view text);

struct WordErrors {
  int64_t words = 0;  // of the reference
  int64_t substitutions = 0;
  int64_t deletions = 0;
  int64_t insertions = 0;

  int64_t errors() const { return substitutions + deletions + insertions; }
  WordErrors& operator+=(const WordErrors& other);
};

// The fewest edits from a reference to a text that arrives in pieces and is not kept.
class WordAligner {
 public:
  explicit WordAligner(std::string_view reference);

  void Add(std::string_view text);
  WordErrors errors() const;

 private:
  std::unordered_map<std::string, int> ids_;
  std::vector<int> reference_;
  // For each start of the reference: its edits in the high half, and the substitutions among them.
  std::vector<uint64_t> costs_;
  int64_t added_ = 0;
};

}  // namespace parley::cli

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace parley::cli {

// The words of a text as WER compares them: without case, punctuation and tags such as <unk>.
std::vector<std::string> NormalizedWords(std::string_view text);

struct WordErrors {
  int64_t words = 0;  // of the reference
  int64_t substitutions = 0;
  int64_t deletions = 0;
  int64_t insertions = 0;

  int64_t errors() const { return substitutions + deletions + insertions; }
  double percent() const { return 100.0 * errors() / words; }
  WordErrors& operator+=(const WordErrors& other);
};

// The edit distance from a reference to a hypothesis that arrives in parts and is not kept.
class WordAligner {
 public:
  explicit WordAligner(std::string_view reference);

  void Add(std::string_view text);
  WordErrors errors() const;

 private:
  std::unordered_map<std::string, int> ids_;
  std::vector<int> reference_;
  // For each prefix of the reference: edits in the high 32 bits, and substitutions in the low 32.
  std::vector<uint64_t> costs_;
  int64_t hypothesis_words_ = 0;
};

}  // namespace parley::cli

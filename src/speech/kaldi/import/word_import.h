#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/derived_file.h"

namespace parley::speech {

// Collects a graph's words, for a Vocabulary.
class WordList {
 public:
  // `source` is named in errors.
  explicit WordList(std::filesystem::path source) : source_(std::move(source)) {}

  // Reads the source as words.txt: a word and its number on each line.
  absl::Status ReadText();
  absl::Status Add(int64_t id, std::string word);

  // An error unless the id is 0 or has a word.
  absl::Status Check(int64_t id) const;

  // The letters, their starts, and the ids by word.
  DerivedFile::Sections Pack() const;

 private:
  std::filesystem::path source_;
  std::vector<std::string> words_;
};

}  // namespace parley::speech

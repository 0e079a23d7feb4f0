// A model's tokens, as a stream's options need them.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/recognizer.h"
#include "speech/conformer/search.h"
#include "text/tokenizer.h"

namespace parley::speech::conformer {

// Immutable.
class Vocabulary {
 public:
  static absl::StatusOr<Vocabulary> Load(const std::filesystem::path& folder,
                                         const HeadShape& shape);

  const text::Tokenizer& tokenizer() const { return *tokenizer_; }

  // Also refuses the options that these models cannot follow.
  absl::StatusOr<SearchOptions> OptionsFor(const StreamOptions& options) const;
  // The tokens with letters of a script that is neither the language's own nor Latin.
  std::span<const text::TokenId> ForeignTo(const std::string& language) const;

  std::vector<Word> Words(std::span<const Emission> tokens, double frame_seconds) const;
  // The code in the last of a multilingual Nemotron's tags, such as <de-DE>, or else empty.
  std::string Language(std::span<const Emission> tokens) const;

 private:
  std::vector<std::vector<uint32_t>> Spellings(const std::string& phrase) const;

  std::shared_ptr<const text::Tokenizer> tokenizer_;
  int size_ = 0;
  double tail_seconds_ = 0;
  std::map<text::TokenId, std::string> tags_;
  std::vector<text::TokenId> greek_, cyrillic_, both_;
};

}  // namespace parley::speech::conformer

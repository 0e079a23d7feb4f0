// Turns an answer's tokens into valid UTF-8, finds its stops, and says how much may be streamed.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "parley/generation.h"

namespace parley::llm {

// A place where the first `tokens` tokens stand for exactly the first `bytes` bytes of a text.
struct Seam {
  size_t tokens = 0;
  size_t bytes = 0;
};

// What a conversation keeps of an answer. Its text may go on past the last seam.
struct AnswerRecord {
  std::string text;
  std::vector<TokenId> tokens;
  std::vector<Seam> seams;
};

class AnswerText {
 public:
  AnswerText(std::span<const std::string> stop_strings,
             std::span<const std::vector<TokenId>> stop_sequences);

  // True if this token completed a stop, which closes the answer before that stop.
  bool Add(TokenId token, std::string_view bytes);
  // An unfinished character becomes U+FFFD, or is left out.
  void Close(bool replace_unfinished);

  // The parts that no later token can take back. After closing, that is all.
  std::string_view settled_text() const;
  std::span<const TokenId> settled_tokens() const;

  AnswerRecord Record() const;

 private:
  // Finds a pattern in a stream, after Knuth, Morris and Pratt.
  class Finder {
   public:
    explicit Finder(std::vector<int> pattern);
    // True once the stream ends with the pattern, after which it takes no more.
    bool Feed(int symbol);
    size_t matched() const { return matched_; }

   private:
    size_t Advance(size_t matched, int symbol) const;

    std::vector<int> pattern_;
    std::vector<size_t> fallback_;
    size_t matched_ = 0;
  };

  struct TokenEnd {
    size_t bytes;
    bool between_characters;
  };

  // The length of the longest pattern that this symbol completes, or 0.
  static size_t Feed(std::vector<Finder>& finders, int symbol);
  static size_t Held(const std::vector<Finder>& finders);
  size_t BytesOf(size_t tokens) const { return tokens == 0 ? 0 : ends_[tokens - 1].bytes; }
  size_t TokensThatBeginBefore(size_t bytes) const;
  void CloseAt(size_t tokens, size_t bytes);

  std::vector<Finder> string_finders_;
  std::vector<Finder> sequence_finders_;
  std::string text_;
  std::string unfinished_;  // the first bytes of a character
  std::vector<TokenId> tokens_;
  std::vector<TokenEnd> ends_;
  bool closed_ = false;
};

}  // namespace parley::llm

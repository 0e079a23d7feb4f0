// Incremental detokenization: keeps an answer valid UTF-8, and holds back what may become a stop.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "llm/reasoning.h"
#include "parley/generation.h"

namespace parley::llm {

// A point at which the first `tokens` tokens spell exactly the first `bytes` bytes of a text.
struct TokenBoundary {
  size_t tokens = 0;
  size_t bytes = 0;
};

// What a conversation keeps of an answer. Its text may go on past the last boundary.
struct AnswerRecord {
  std::string text;
  std::vector<TokenId> tokens;
  std::vector<TokenBoundary> boundaries;
  // The two parts of the text, without the markers between them.
  std::string reasoning;
  std::string content;
};

class AnswerText {
 public:
  // The splitter must outlive it.
  AnswerText(std::span<const std::string> stop_strings,
             std::span<const std::vector<TokenId>> stop_sequences, ReasoningSplitter& splitter);

  // True if this token completed a stop, which closes the answer before that stop.
  bool Add(TokenId token, std::string_view bytes);
  // Ends the answer. An unfinished character becomes U+FFFD, or is left out.
  void Close(bool replace_unfinished);

  // The prefix that no later token can turn into a stop. After Close, that is the whole answer.
  std::string_view settled_reasoning() const { return splitter_.ReasoningOf(Settled()); }
  std::string_view settled_text() const { return splitter_.TextOf(Settled()); }
  std::span<const TokenId> settled_tokens() const;

  AnswerRecord Record() const;

 private:
  // A Knuth-Morris-Pratt matcher for one stop.
  class StopMatcher {
   public:
    explicit StopMatcher(std::vector<int> pattern);
    // True once the input ends with the pattern. It must not be fed after that.
    bool Feed(int symbol);
    size_t matched() const { return matched_; }
    void Reset() { matched_ = 0; }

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
  static size_t Feed(std::vector<StopMatcher>& matchers, int symbol);
  static size_t LongestPartialMatch(const std::vector<StopMatcher>& matchers);
  std::string_view Settled() const;
  size_t BytesOf(size_t tokens) const { return tokens == 0 ? 0 : ends_[tokens - 1].bytes; }
  size_t TokensThatBeginBefore(size_t bytes) const;
  void CloseAt(size_t tokens, size_t bytes);

  ReasoningSplitter& splitter_;
  std::vector<StopMatcher> string_matchers_;
  std::vector<StopMatcher> sequence_matchers_;
  std::string text_;
  std::string unfinished_;  // the first bytes of a character
  std::vector<TokenId> tokens_;
  std::vector<TokenEnd> ends_;
  bool closed_ = false;
};

}  // namespace parley::llm

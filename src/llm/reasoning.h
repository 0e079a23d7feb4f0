// Tells a chat model's reasoning from the text that follows it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "parley/generation.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace parley::llm {

struct ReasoningSyntax {
  // `chat_template` may be null.
  static ReasoningSyntax Find(const text::Tokenizer& tokenizer,
                              const text::ChatTemplate* chat_template);

  std::string_view opener = "<think>";
  std::string_view closer = "</think>";
  // The vocabulary or the template has the markers. Other models may write them all the same.
  bool expected = false;
  std::vector<TokenId> opener_tokens;
  std::vector<TokenId> closing_tokens;  // a line break and the closer
  std::vector<TokenId> blank_tokens;    // what models write between the closer and the text
};

// Follows an answer as it grows. The result does not depend on how the answer is cut into tokens.
class ReasoningSplitter {
 public:
  enum class Phase {
    kStart,  // what there is so far may still become the opener
    kReasoning,
    kGap,  // the white space after the closer
    kText,
  };
  struct Options {
    Phase phase = Phase::kText;
    // A space at the very start is the tokenizer's, and no part of the text.
    bool skips_space = false;
    // The gap lasts until BeginText.
    bool holds_gap = false;
  };

  // `syntax` must outlive it.
  ReasoningSplitter(const ReasoningSyntax& syntax, Options options)
      : syntax_(syntax), options_(options), phase_(options.phase) {}

  // Each takes the whole answer so far.
  void Scan(std::string_view answer);
  void Finish(std::string_view answer);
  // Ends the start or the gap, so that what comes next is text.
  void BeginText();

  Phase phase() const { return phase_; }
  // Whether this spelling of a control token would end the phase.
  bool Awaits(std::string_view marker) const;
  // How much of the answer has its place.
  size_t settled() const;
  // Where the text begins, or npos if that is not known yet.
  size_t text_begin() const { return phase_ == Phase::kText ? text_begin_ : std::string::npos; }

  // Each takes a prefix of the answer.
  std::string_view ReasoningOf(std::string_view prefix) const;
  std::string_view TextOf(std::string_view prefix) const;

 private:
  void ScanStart(std::string_view answer);
  void ScanReasoning(std::string_view answer, bool last);

  const ReasoningSyntax& syntax_;
  const Options options_;
  Phase phase_;
  size_t size_ = 0;
  size_t searched_ = 0;  // no closer begins before this
  size_t reasoning_begin_ = 0;
  size_t reasoning_end_ = 0;
  size_t text_begin_ = 0;
};

}  // namespace parley::llm

#include "llm/answer_text.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace parley::llm {

AnswerText::StopMatcher::StopMatcher(std::vector<int> pattern)
    : pattern_(std::move(pattern)), fallback_(pattern_.size()) {
  for (size_t i = 1; i < pattern_.size(); ++i)
    fallback_[i] = Advance(fallback_[i - 1], pattern_[i]);
}

size_t AnswerText::StopMatcher::Advance(size_t matched, int symbol) const {
  while (matched > 0 && pattern_[matched] != symbol) matched = fallback_[matched - 1];
  return pattern_[matched] == symbol ? matched + 1 : 0;
}

bool AnswerText::StopMatcher::Feed(int symbol) {
  matched_ = Advance(matched_, symbol);
  return matched_ == pattern_.size();
}

AnswerText::AnswerText(std::span<const std::string> stop_strings,
                       std::span<const std::vector<TokenId>> stop_sequences,
                       ReasoningSplitter& splitter)
    : splitter_(splitter) {
  for (const std::string& stop : stop_strings) {
    string_matchers_.emplace_back(std::vector<int>(stop.begin(), stop.end()));
  }
  for (const std::vector<TokenId>& stop : stop_sequences) sequence_matchers_.emplace_back(stop);
}

size_t AnswerText::Feed(std::vector<StopMatcher>& matchers, int symbol) {
  size_t longest = 0;
  for (StopMatcher& matcher : matchers) {
    if (matcher.Feed(symbol)) longest = std::max(longest, matcher.matched());
  }
  return longest;
}

size_t AnswerText::LongestPartialMatch(const std::vector<StopMatcher>& matchers) {
  size_t held = 0;
  for (const StopMatcher& matcher : matchers) held = std::max(held, matcher.matched());
  return held;
}

bool AnswerText::Add(TokenId token, std::string_view bytes) {
  const size_t start = text_.size();
  unfinished_ += bytes;
  MoveCharacters(unfinished_, text_);
  tokens_.push_back(token);
  ends_.push_back({text_.size(), unfinished_.empty()});
  splitter_.Scan(text_);
  const size_t begin =
      splitter_.phase() == ReasoningSplitter::Phase::kStart ? 0 : splitter_.text_begin();
  if (begin >= start) std::ranges::for_each(string_matchers_, &StopMatcher::Reset);

  if (const size_t length = Feed(sequence_matchers_, token); length > 0) {
    CloseAt(tokens_.size() - length, BytesOf(tokens_.size() - length));
  }
  for (size_t i = std::max(start, begin); i < text_.size() && !closed_; ++i) {
    if (const size_t length = Feed(string_matchers_, text_[i]); length > 0) {
      CloseAt(TokensThatBeginBefore(i + 1 - length), i + 1 - length);
    }
  }
  return closed_;
}

void AnswerText::Close(bool replace_unfinished) {
  if (!closed_ && replace_unfinished && !unfinished_.empty()) {
    text_ += kReplacement;
    ends_.back() = {text_.size(), true};
    splitter_.Scan(text_);
  }
  splitter_.Finish(text_);
  closed_ = true;
}

void AnswerText::CloseAt(size_t tokens, size_t bytes) {
  tokens_.resize(tokens);
  ends_.resize(tokens);
  text_.resize(bytes);
  closed_ = true;
}

size_t AnswerText::TokensThatBeginBefore(size_t bytes) const {
  if (bytes == 0) return 0;
  return std::ranges::lower_bound(ends_, bytes, {}, &TokenEnd::bytes) - ends_.begin() + 1;
}

std::string_view AnswerText::Settled() const {
  if (closed_) return text_;
  return std::string_view(text_).substr(
      0, std::min({splitter_.settled(), text_.size() - LongestPartialMatch(string_matchers_),
                   BytesOf(tokens_.size() - LongestPartialMatch(sequence_matchers_))}));
}

std::span<const TokenId> AnswerText::settled_tokens() const {
  if (closed_) return tokens_;
  return std::span(tokens_).first(TokensThatBeginBefore(Settled().size()));
}

AnswerRecord AnswerText::Record() const {
  AnswerRecord record{.text = text_,
                      .tokens = tokens_,
                      .reasoning = std::string(settled_reasoning()),
                      .content = std::string(settled_text())};
  for (size_t i = 0; i < ends_.size() && ends_[i].bytes <= text_.size(); ++i) {
    if (ends_[i].between_characters) record.boundaries.push_back({i + 1, ends_[i].bytes});
  }
  record.tokens.resize(record.boundaries.empty() ? 0 : record.boundaries.back().tokens);
  return record;
}

}  // namespace parley::llm

#include "llm/reasoning.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace parley::llm {
namespace {

// The most white space before the opener.
constexpr size_t kMaxLeadingBlanks = 4;

}  // namespace

ReasoningSyntax ReasoningSyntax::Find(const text::Tokenizer& tokenizer,
                                      const text::ChatTemplate* chat_template) {
  ReasoningSyntax syntax;
  // The second is Mistral's.
  for (const ReasoningSyntax& known : {ReasoningSyntax(), {"[THINK]", "[/THINK]"}}) {
    const std::string_view source = chat_template != nullptr ? chat_template->source() : "";
    if (tokenizer.Find(known.closer) || absl::StrContains(source, known.opener) ||
        absl::StrContains(source, known.closer)) {
      syntax = {.opener = known.opener, .closer = known.closer, .expected = true};
      break;
    }
  }
  const auto append = [&](std::string_view text, std::vector<TokenId>& tokens) {
    if (const std::optional<TokenId> token = tokenizer.Find(text)) return tokens.push_back(*token);
    const auto spelled = tokenizer.Encode(text, /*at_start=*/false);
    if (spelled.ok()) tokens.insert(tokens.end(), spelled->begin(), spelled->end());
  };
  append(syntax.opener, syntax.opener_tokens);
  append("\n", syntax.closing_tokens);
  append(syntax.closer, syntax.closing_tokens);
  append("\n", syntax.blank_tokens);
  append("\n\n", syntax.blank_tokens);
  return syntax;
}

void ReasoningSplitter::Scan(std::string_view answer) {
  size_ = answer.size();
  if (phase_ == Phase::kStart) ScanStart(answer);
  if (phase_ == Phase::kReasoning) ScanReasoning(answer, /*last=*/false);
  if (phase_ != Phase::kGap) return;
  while (text_begin_ < size_ && (options_.holds_gap || absl::ascii_isspace(answer[text_begin_]))) {
    ++text_begin_;
  }
  if (text_begin_ < size_) phase_ = Phase::kText;
}

void ReasoningSplitter::ScanStart(std::string_view answer) {
  text_begin_ = options_.skips_space && answer.starts_with(' ') ? 1 : 0;
  const std::string_view rest = absl::StripLeadingAsciiWhitespace(answer);
  const size_t blanks = size_ - rest.size();
  if (blanks <= kMaxLeadingBlanks && rest.starts_with(syntax_.opener)) {
    phase_ = Phase::kReasoning;
    searched_ = reasoning_begin_ = reasoning_end_ = blanks + syntax_.opener.size();
  } else if (blanks > kMaxLeadingBlanks || !syntax_.opener.starts_with(rest)) {
    phase_ = Phase::kText;
  }
}

void ReasoningSplitter::ScanReasoning(std::string_view answer, bool last) {
  for (; searched_ < answer.size(); ++searched_) {
    const std::string_view rest = answer.substr(searched_);
    if (rest.starts_with(syntax_.closer)) {
      phase_ = Phase::kGap;
      text_begin_ = searched_ + syntax_.closer.size();
      return;
    }
    if (!last && syntax_.closer.starts_with(rest)) return;
    // Line breaks at its start and white space at its end only set the markers off.
    if (rest.front() == '\n' && searched_ == reasoning_begin_) reasoning_end_ = ++reasoning_begin_;
    if (!absl::ascii_isspace(rest.front())) reasoning_end_ = searched_ + 1;
  }
}

void ReasoningSplitter::Finish(std::string_view answer) {
  if (phase_ == Phase::kReasoning) {
    ScanReasoning(answer, /*last=*/true);
  } else {
    BeginText();
  }
}

void ReasoningSplitter::BeginText() {
  if (phase_ != Phase::kReasoning) phase_ = Phase::kText;
}

bool ReasoningSplitter::Awaits(std::string_view marker) const {
  return phase_ == Phase::kStart ? marker == syntax_.opener
                                 : phase_ == Phase::kReasoning && marker == syntax_.closer;
}

size_t ReasoningSplitter::settled() const {
  return phase_ == Phase::kText ? size_ : reasoning_end_;
}

std::string_view ReasoningSplitter::ReasoningOf(std::string_view prefix) const {
  prefix = prefix.substr(0, reasoning_end_);
  return prefix.substr(std::min(reasoning_begin_, prefix.size()));
}

std::string_view ReasoningSplitter::TextOf(std::string_view prefix) const {
  return prefix.substr(std::min(text_begin(), prefix.size()));
}

}  // namespace parley::llm

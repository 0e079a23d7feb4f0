#include "chat/tool_call_parser.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace parley {
namespace {

// The most that is held back as the possible head of a call, white space included.
constexpr size_t kMaxHeldBytes = 512;

// Reads words, with any white space before each, from a text that may be cut short.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  bool Take(std::string_view word) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    if (!rest_.starts_with(word)) {
      cut_short_ |= word.starts_with(rest_);
      return false;
    }
    rest_.remove_prefix(word.size());
    return true;
  }
  bool TakeKey(std::string_view key) { return Take(key) && Take(":"); }

  // More text might have let a word be taken.
  bool cut_short() const { return cut_short_; }

 private:
  std::string_view rest_;
  bool cut_short_ = false;
};

// Takes a call up to the brace that opens its arguments, and gives its name.
const std::string* TakeHead(const CallSyntax& syntax, bool first, Words& words) {
  const bool tagged = syntax.format == ToolFormat::kTagged;
  if (!tagged && !first) words.Take(";");
  if ((tagged && !words.Take("<tool_call>")) || !words.Take("{")) return nullptr;
  if (words.Take(R"("type")") &&
      !(words.Take(":") && words.Take(R"("function")") && words.Take(","))) {
    return nullptr;
  }
  if (!words.TakeKey(R"("name")")) return nullptr;
  const auto name = std::ranges::find_if(
      syntax.names, [&](const std::string& each) { return words.Take('"' + each + '"'); });
  const bool whole = name != syntax.names.end() && words.Take(",") &&
                     (words.Take(R"("arguments")") || words.Take(R"("parameters")")) &&
                     words.Take(":") && words.Take("{");
  return whole ? &*name : nullptr;
}

}  // namespace

void ToolCallParser::Feed(std::string_view text) {
  for (const char c : text) {
    if (state_ == State::kArguments) {
      AddArgument(c);
    } else if (state_ == State::kOnlyText) {
      text_ += c;
    } else if (state_ != State::kOver) {
      held_ += c;
      if (state_ == State::kTail) SkipTail();
      if (state_ == State::kText) FindHead();
    }
  }
}

void ToolCallParser::Finish() {
  const bool blank = absl::StripLeadingAsciiWhitespace(held_).empty();
  if (state_ == State::kText && (calls_ == 0 || !blank)) text_ += held_;
  held_.clear();
}

void ToolCallParser::FindHead() {
  while (!held_.empty()) {
    Words words(held_);
    if (const std::string* name = TakeHead(syntax_, calls_ == 0, words)) {
      pieces_.push_back({.index = calls_++, .name = *name});
      held_.clear();
      state_ = State::kArguments;
      return AddArgument('{');
    }
    if (words.cut_short() && held_.size() <= kMaxHeldBytes) return;
    if (!syntax_.after_text && !absl::ascii_isspace(held_.front())) {
      text_ += std::exchange(held_, {});
      state_ = State::kOnlyText;
      return;
    }
    text_ += held_.front();
    held_.erase(0, 1);
  }
}

void ToolCallParser::AddArgument(char c) {
  if (pieces_.empty()) pieces_.push_back({.index = calls_ - 1});
  pieces_.back().arguments += c;
  if (std::exchange(escaped_, false)) return;
  if (c == '"') in_string_ = !in_string_;
  if (in_string_) {
    escaped_ = c == '\\';
  } else if (c == '{') {
    ++depth_;
  } else if (c == '}' && --depth_ == 0) {
    state_ = syntax_.parallel ? State::kTail : State::kOver;
  }
}

void ToolCallParser::SkipTail() {
  Words words(held_);
  if (words.Take("}") && (syntax_.format != ToolFormat::kTagged || words.Take("</tool_call>"))) {
    held_.clear();
  } else if (words.cut_short() && held_.size() <= kMaxHeldBytes) {
    return;
  }
  state_ = State::kText;
}

}  // namespace parley

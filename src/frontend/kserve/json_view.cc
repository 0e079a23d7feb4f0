#include "frontend/kserve/json_view.h"

#include <charconv>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "serving/errors.h"
#include "serving/quote.h"

namespace parley::frontend::kserve {
namespace {

using serving::Invalid;

bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool IsFiller(char c) { return c == ',' || c == ':' || IsSpace(c); }

// The four digits of the \uXXXX at `at`.
std::optional<uint32_t> UnitAt(std::string_view text, size_t at) {
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u") return std::nullopt;
  uint32_t unit = 0;
  const char* const digits = &text[at + 2];
  if (std::from_chars(digits, digits + 4, unit, 16).ptr != digits + 4) return std::nullopt;
  return unit;
}

// The character of the escape at `at`, which is moved past it if it is a good one.
std::optional<uint32_t> TakeEscape(std::string_view text, size_t& at) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  if (at + 1 == text.size()) return std::nullopt;
  if (const size_t simple = kLetters.find(text[at + 1]); simple != std::string_view::npos) {
    at += 2;
    return kMeanings[simple];
  }
  const std::optional<uint32_t> first = UnitAt(text, at);
  if (!first) return std::nullopt;
  if (*first < 0xD800 || *first > 0xDFFF) {
    at += 6;
    return first;
  }
  const uint32_t second = UnitAt(text, at + 6).value_or(0);
  if (*first >= 0xDC00 || second < 0xDC00 || second > 0xDFFF) return std::nullopt;
  at += 12;
  return 0x10000 + ((*first - 0xD800) << 10) + (second - 0xDC00);
}

void AppendUtf8(uint32_t code, std::string& text) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const uint32_t lead = more == 0 ? 0 : 0xFF80 >> more;
  text += static_cast<char>(lead | (code >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

// Just past the checked string that starts at `at`.
size_t StringEnd(std::string_view text, size_t at) {
  while (text[++at] != '"') at += text[at] == '\\' ? 1 : 0;
  return at + 1;
}

// Each step gives what it expected and did not find, or null.
class Checker {
 public:
  explicit Checker(std::string_view text) : text_(text) {}

  absl::Status Check() {
    const char* expected = Value(1);
    if (expected == nullptr) {
      SkipSpace();
      if (at_ == text_.size()) return absl::OkStatus();
      expected = "the end";
    }
    if (too_deep_) {
      return Invalid("the body nests deeper than ", JsonView::kMaxDepth, " levels; flatten it");
    }
    return Invalid("the body is not valid JSON: at byte ", at_, " of ", text_.size(), " must come ",
                   expected);
  }

 private:
  char Next() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  void SkipSpace() {
    while (IsSpace(Next())) ++at_;
  }
  bool Eat(char c) {
    const bool found = Next() == c;
    at_ += found ? 1 : 0;
    return found;
  }
  bool EatAfterSpace(char c) {
    SkipSpace();
    return Eat(c);
  }
  bool Digits() {
    const size_t start = at_;
    while (absl::ascii_isdigit(Next())) ++at_;
    return at_ > start;
  }

  const char* Value(int depth) {
    SkipSpace();
    if (Next() == '[' || Next() == '{') return Container(depth);
    if (Next() == '"') return String();
    if (absl::ascii_isdigit(Next())) return Number();
    for (const std::string_view word : {"true", "false", "null", "NaN", "Infinity", "-Infinity"}) {
      if (!text_.substr(at_).starts_with(word)) continue;
      at_ += word.size();
      return nullptr;
    }
    return Eat('-') ? Number() : "a value";
  }

  const char* Number() {
    if ((!Eat('0') && !Digits()) || (Eat('.') && !Digits())) return "a digit";
    if (!Eat('e') && !Eat('E')) return nullptr;
    if (!Eat('+')) Eat('-');
    return Digits() ? nullptr : "a digit";
  }

  const char* String() {
    if (!EatAfterSpace('"')) return "a key in quotes";
    const size_t start = at_;
    bool ascii = true;
    while (Next() != '"') {
      const auto byte = static_cast<unsigned char>(Next());
      if (byte < ' ') return "the string's closing quote, or an escape";
      ascii &= byte < 0x80;
      if (byte != '\\') {
        ++at_;
      } else if (!TakeEscape(text_, at_)) {
        return "a valid escape";
      }
    }
    if (!ascii && !IsUtf8(text_.substr(start, at_ - start))) {
      at_ = start;
      return "UTF-8";
    }
    ++at_;
    return nullptr;
  }

  const char* Container(int depth) {
    too_deep_ = depth > JsonView::kMaxDepth;
    if (too_deep_) return "less depth";
    const bool object = text_[at_++] == '{';
    const char close = object ? '}' : ']';
    if (EatAfterSpace(close)) return nullptr;
    do {
      if (object) {
        if (const char* expected = String()) return expected;
        if (!EatAfterSpace(':')) return "a colon";
      }
      if (const char* expected = Value(depth + 1)) return expected;
    } while (EatAfterSpace(','));
    if (Eat(close)) return nullptr;
    return object ? "a comma or }" : "a comma or ]";
  }

  const std::string_view text_;
  size_t at_ = 0;
  bool too_deep_ = false;
};

}  // namespace

absl::StatusOr<JsonView> JsonView::ParseObject(std::string_view text) {
  PARLEY_RETURN_IF_ERROR(Checker(text).Check());
  const JsonView view(absl::StripAsciiWhitespace(text));
  if (view.is(Kind::kObject)) return view;
  return view.Refuse("the body", "a JSON object");
}

JsonView::Kind JsonView::kind() const {
  const char first = text_[0];
  if (first == '{') return Kind::kObject;
  if (first == '[') return Kind::kList;
  if (first == '"') return Kind::kString;
  if (first == 'n') return Kind::kNull;
  return first == 't' || first == 'f' ? Kind::kBool : Kind::kNumber;
}

std::string JsonView::String() const {
  std::string string;
  if (is(Kind::kString)) {
    const std::string_view inside = text_.substr(1, text_.size() - 2);
    for (size_t at = 0; at < inside.size();) {
      const std::string_view plain = inside.substr(at, inside.find('\\', at) - at);
      string += plain;
      at += plain.size();
      if (at < inside.size()) AppendUtf8(*TakeEscape(inside, at), string);
    }
    return string;
  }
  for (size_t at = 0, end = 0; at < text_.size(); at = end) {
    end = text_[at] == '"' ? StringEnd(text_, at) : at + 1;
    if (!IsSpace(text_[at])) string += text_.substr(at, end - at);
  }
  return string;
}

// At the container's own closing bracket, it gives an empty text.
JsonView JsonView::Take(size_t& at) const {
  while (IsFiller(text_[at])) ++at;
  const size_t start = at;
  for (int depth = 0;;) {
    const char c = text_[at];
    const bool closes = c == ']' || c == '}';
    if (depth == 0 && (closes || IsFiller(c))) break;
    depth += (c == '[' || c == '{' ? 1 : 0) - (closes ? 1 : 0);
    at = c == '"' ? StringEnd(text_, at) : at + 1;
  }
  return JsonView(text_.substr(start, at - start));
}

JsonView JsonView::operator[](std::string_view key) const {
  if (!is(Kind::kObject)) return {};
  for (size_t at = 1;;) {
    const JsonView name = Take(at);
    if (name.text_.empty()) return {};
    if (const JsonView value = Take(at); name.String() == key) return value;
  }
}

absl::Status JsonView::ForEachItem(Visit visit) const {
  for (size_t at = 1; is(Kind::kList);) {
    const JsonView item = Take(at);
    if (item.text_.empty()) break;
    PARLEY_RETURN_IF_ERROR(visit(item));
  }
  return absl::OkStatus();
}

absl::Status JsonView::ForEachMember(VisitMember visit) const {
  for (size_t at = 1; is(Kind::kObject);) {
    const JsonView name = Take(at);
    if (name.text_.empty()) break;
    PARLEY_RETURN_IF_ERROR(visit(name.String(), Take(at)));
  }
  return absl::OkStatus();
}

absl::Status JsonView::ForEachLeaf(Visit visit) const {
  if (!is(Kind::kList)) return visit(*this);
  for (size_t at = 0; at < text_.size();) {
    if (const char c = text_[at]; c == '[' || c == ']' || IsFiller(c)) {
      ++at;
    } else {
      PARLEY_RETURN_IF_ERROR(visit(Take(at)));
    }
  }
  return absl::OkStatus();
}

absl::Status JsonView::Refuse(std::string_view name, std::string_view expected) const {
  const std::string shown = is(Kind::kNull)     ? "missing or null"
                            : is(Kind::kList)   ? "a list"
                            : is(Kind::kObject) ? "an object"
                                                : serving::Shorten(text_, 60);
  return Invalid(name, " is ", shown, ", but must be ", expected);
}

}  // namespace parley::frontend::kserve

#include "speech/kaldi/import/descriptor.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace parley::speech {
namespace {

// Splits at the commas outside parentheses.
std::vector<std::string_view> SplitArguments(std::string_view text) {
  std::vector<std::string_view> arguments;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && depth == 0)) {
      arguments.push_back(absl::StripAsciiWhitespace(text.substr(start, i - start)));
      start = i + 1;
    } else {
      depth += static_cast<int>(text[i] == '(') - static_cast<int>(text[i] == ')');
    }
  }
  return arguments;
}

}  // namespace

void Expression::Append(const Expression& other) {
  for (Term term : other.terms) {
    term.column += width;
    terms.push_back(term);
  }
  width += other.width;
}

Expression Expression::Delayed(int time_offset) const {
  Expression delayed = *this;
  for (Term& term : delayed.terms) term.time_offset += time_offset;
  return delayed;
}

Expression Expression::Columns(int first, int count) const {
  Expression part{.width = count};
  for (Term term : terms) {
    const int begin = std::max(term.column, first);
    term.width = std::min(term.column + term.width, first + count) - begin;
    term.source_column += begin - term.column;
    term.column = begin - first;
    if (term.width > 0) part.terms.push_back(term);
  }
  return part;
}

bool Expression::IsPlain() const {
  int column = 0;
  for (const Term& term : terms) {
    if (term.column != column || term.scale != 1) return false;
    column += term.width;
  }
  return true;
}

Expression ParseDescriptor(std::string_view text,
                           absl::FunctionRef<Expression(std::string_view)> node_by_name) {
  const size_t open = text.find('(');
  if (open == std::string_view::npos) return node_by_name(text);
  const std::string_view function = text.substr(0, open);
  const std::vector<std::string_view> arguments =
      SplitArguments(text.substr(open + 1, text.size() - open - 2));
  const auto parse = [&](size_t i) { return ParseDescriptor(arguments[i], node_by_name); };

  Expression result;
  int offset = 0;
  float scale = 0;
  if (function == "Append") {
    for (size_t i = 0; i < arguments.size(); ++i) result.Append(parse(i));
  } else if (function == "Sum" && arguments.size() == 2) {
    result = parse(0);
    const Expression other = parse(1);
    result.terms.insert(result.terms.end(), other.terms.begin(), other.terms.end());
  } else if (function == "Offset" && arguments.size() == 2 &&
             absl::SimpleAtoi(arguments[1], &offset)) {
    result = parse(0).Delayed(offset);
  } else if (function == "Scale" && arguments.size() == 2 &&
             absl::SimpleAtof(arguments[0], &scale)) {
    result = parse(1);
    for (Term& term : result.terms) term.scale *= scale;
  } else if (function == "ReplaceIndex" || function == "Round") {
    // These pick an i-vector for each time, and a step has only one.
    result = parse(0);
    if (std::ranges::any_of(result.terms,
                            [](const Term& t) { return t.tensor != kIvectorTensor; })) {
      throw NotPlannable(std::string(function));
    }
  } else {
    throw NotPlannable(function == "IfDefined" ? "recurrence" : std::string(function));
  }
  return result;
}

}  // namespace parley::speech

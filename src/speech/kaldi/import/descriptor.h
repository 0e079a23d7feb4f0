// nnet3's descriptors, such as "Append(Offset(a, -1), Sum(a, Scale(0.5, b)))", as lists of terms.
#pragma once

#include <stdexcept>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "speech/kaldi/network/plan.h"

namespace parley::speech {

// Thrown for a part of a network that a Plan cannot express. The message names that part.
class NotPlannable : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A vector for each time: the sum of its terms.
struct Expression {
  int width = 0;
  std::vector<Term> terms;

  void Append(const Expression& other);
  Expression Delayed(int time_offset) const;
  Expression Columns(int first, int count) const;
  // Whether the terms only lie side by side, so that a product can read them where they are.
  bool IsPlain() const;
};

Expression ParseDescriptor(std::string_view text,
                           absl::FunctionRef<Expression(std::string_view)> node_by_name);

}  // namespace parley::speech

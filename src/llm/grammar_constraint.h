// Constrained decoding: one interface to the built-in grammars and to a caller's TokenConstraint.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/model.h"
#include "llm/reasoning.h"

namespace parley::llm {

// Keeps one candidate within a constraint. It throws nothing.
class GrammarConstraint {
 public:
  virtual ~GrammarConstraint() = default;

  virtual absl::Status FillMask(std::span<uint32_t> mask) = 0;
  virtual absl::Status Accept(TokenId token) = 0;
  virtual absl::StatusOr<std::vector<TokenId>> Forced() = 0;
  // Whether the output is complete and cannot go on.
  virtual bool Complete() = 0;
};

// Gives a constraint at the start of its output.
using ConstraintSource = std::function<absl::StatusOr<std::unique_ptr<GrammarConstraint>>()>;

// Null if there is no constraint. Both arguments must outlive the source and what it gives.
absl::StatusOr<ConstraintSource> CompileConstraint(const Model& model,
                                                   const Constraint& constraint);

// Lets the answer open with reasoning, and constrains only the text. It must get each token before
// the splitter does. The arguments must outlive it.
absl::StatusOr<std::unique_ptr<GrammarConstraint>> ConstrainText(const ConstraintSource& source,
                                                                 const ReasoningSyntax& syntax,
                                                                 ReasoningSplitter& splitter);

}  // namespace parley::llm

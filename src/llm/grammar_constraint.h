// Constrained decoding: one interface to the built-in grammars and to a caller's TokenConstraint.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/model.h"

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

// One constraint for each candidate, all null if there is none. The model must outlive them.
absl::StatusOr<std::vector<std::unique_ptr<GrammarConstraint>>> MakeConstraints(
    const Model& model, const Constraint& constraint, int count);

}  // namespace parley::llm

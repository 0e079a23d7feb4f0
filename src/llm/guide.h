// One interface to the grammars and to a caller's own constraint.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/model.h"

namespace parley::llm {

// Keeps one candidate within a constraint. It throws nothing.
class Guide {
 public:
  virtual ~Guide() = default;

  virtual absl::Status FillMask(std::span<uint32_t> mask) = 0;
  virtual absl::Status Accept(TokenId token) = 0;
  virtual absl::StatusOr<std::vector<TokenId>> Forced() = 0;
  // Nothing but the end can follow.
  virtual bool Complete() = 0;
};

// One for each candidate; they are null if there is no constraint. The model outlives them.
absl::StatusOr<std::vector<std::unique_ptr<Guide>>> MakeGuides(const Model& model,
                                                               const Constraint& constraint,
                                                               int count);

}  // namespace parley::llm

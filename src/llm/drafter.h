// Speculative decoding: proposes draft tokens, and decides how many are worth verifying.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "parley/generation.h"

namespace parley::llm {

inline constexpr int kMaxDraftTokens = 11;

// The cost of verifying one more draft token, relative to a candidate's step. It is nearly free
// while the step is bound by reading the weights, and not once many candidates fill the batch.
float RowCost(int running_candidates);

// Prompt lookup: proposes the tokens that followed the latest n-gram the last time it occurred.
class NgramDrafter {
 public:
  std::vector<TokenId> Propose(std::span<const TokenId> sequence, int limit, float row_cost);

 private:
  static constexpr size_t kMaxNgram = 16;

  void Learn(std::span<const TokenId> sequence);
  float& AcceptanceRate(size_t match);

  // The recent acceptance rate after a match of 1, 2, 3, up to 7, and more tokens.
  std::array<float, 5> acceptance_ = {0.15F, 0.3F, 0.5F, 0.65F, 0.85F};
  // The last lookup, which updates the rates even if its tokens were not worth verifying.
  size_t size_ = 0;
  size_t source_ = 0;
  size_t match_ = 0;
};

// Chooses how many tokens a draft model proposes, from its recent acceptance rate.
class DraftPacer {
 public:
  // `token_cost` includes the draft model's step.
  int Count(int limit, float token_cost);
  void Learn(int drafted, int accepted);

 private:
  static constexpr float kInitialRate = 0.75F;
  float acceptance_ = kInitialRate;
};

}  // namespace parley::llm

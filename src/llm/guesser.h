// Decides what to guess of a candidate's next tokens, and how many guesses are worth their rows.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "parley/generation.h"

namespace parley::llm {

inline constexpr int kMaxGuesses = 11;

// What one more row adds to a candidate's share of a step. It is nearly free while the step waits
// for the weights to be read, and not once many candidates fill the batch.
float RowCost(int running_candidates);

// Guesses that the latest tokens go on as they did the last time that they came.
class LookupGuesser {
 public:
  std::vector<TokenId> Guess(std::span<const TokenId> sequence, int most, float row_cost);

 private:
  static constexpr size_t kLongestMatch = 16;

  void Learn(std::span<const TokenId> sequence);
  float& HitRate(size_t match);

  // How often a guess was right lately, after a match of 1, 2, 3, up to 7, and more tokens.
  std::array<float, 5> hit_rates_ = {0.15F, 0.3F, 0.5F, 0.65F, 0.85F};
  // The last lookup. It teaches even if it was not worth sending.
  size_t size_ = 0;
  size_t source_ = 0;
  size_t match_ = 0;
};

// Paces a draft model.
class DraftPacer {
 public:
  // `guess_cost` includes the draft model's step.
  int Count(int most, float guess_cost);
  void Learn(int guessed, int accepted);

 private:
  static constexpr float kHope = 0.75F;
  float hit_rate_ = kHope;
};

}  // namespace parley::llm

#include "llm/guesser.h"

#include <algorithm>

namespace parley::llm {
namespace {

void Observe(float& hit_rate, bool hit) { hit_rate += 0.1F * ((hit ? 1.0F : 0.0F) - hit_rate); }

// The count of guesses that gives the most tokens for its time.
template <typename HitRate>
int BestCount(int most, float guess_cost, HitRate hit_rate) {
  int best = 0;
  float best_speed = 1.15F;  // a doubtful gain is not worth it
  float all_right = 1;
  float tokens = 1;
  for (int count = 1; count <= std::min(most, kMaxGuesses); ++count) {
    all_right *= hit_rate(count - 1);
    tokens += all_right;
    if (const float speed = tokens / (1 + guess_cost * count); speed > best_speed) {
      best = count;
      best_speed = speed;
    }
  }
  return best;
}

}  // namespace

float RowCost(int running_candidates) {
  const float rows = 0.12F * running_candidates;  // in units of one read of the weights
  return rows / (1 + rows);
}

float& LookupGuesser::HitRate(size_t match) {
  return hit_rates_[match <= 3 ? match - 1 : match <= 7 ? 3 : 4];
}

void LookupGuesser::Learn(std::span<const TokenId> sequence) {
  for (size_t i = 0; match_ > 0 && size_ + i < sequence.size(); ++i) {
    const bool hit = sequence[size_ + i] == sequence[source_ + i];
    Observe(HitRate(match_ + i), hit);
    if (!hit) break;
  }
}

std::vector<TokenId> LookupGuesser::Guess(std::span<const TokenId> sequence, int most,
                                          float row_cost) {
  Learn(sequence);
  size_ = sequence.size();
  match_ = 0;
  for (size_t end = size_ - 1; end > 0 && match_ < kLongestMatch; --end) {
    size_t match = 0;
    while (match < std::min(end, kLongestMatch) &&
           sequence[end - 1 - match] == sequence[size_ - 1 - match]) {
      ++match;
    }
    if (match > match_) {
      match_ = match;
      source_ = end;
    }
  }
  if (match_ == 0) return {};
  std::vector<TokenId> guesses(
      BestCount(most, row_cost, [&](int i) { return HitRate(match_ + i); }));
  // A source that runs into the present repeats.
  for (size_t i = 0; i < guesses.size(); ++i) {
    guesses[i] = sequence[source_ + i % (size_ - source_)];
  }
  return guesses;
}

int DraftPacer::Count(int most, float guess_cost) {
  const int count = BestCount(most, guess_cost, [&](int) { return hit_rate_; });
  // Nothing is learnt without guessing, so hope returns with time.
  if (count == 0) hit_rate_ += 0.03F * (kHope - hit_rate_);
  return count;
}

void DraftPacer::Learn(int guessed, int accepted) {
  for (int i = 0; i < accepted; ++i) Observe(hit_rate_, true);
  if (accepted < guessed) Observe(hit_rate_, false);
}

}  // namespace parley::llm

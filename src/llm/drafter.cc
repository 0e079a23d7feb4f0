#include "llm/drafter.h"

#include <algorithm>

namespace parley::llm {
namespace {

void Observe(float& acceptance, bool hit) {
  acceptance += 0.1F * ((hit ? 1.0F : 0.0F) - acceptance);
}

// The draft length that gives the most expected tokens for its time.
template <typename AcceptanceRate>
int BestDraftLength(int limit, float token_cost, AcceptanceRate acceptance) {
  int best = 0;
  float best_speed = 1.15F;  // a doubtful gain is not worth it
  float all_accepted = 1;
  float tokens = 1;
  for (int count = 1; count <= std::min(limit, kMaxDraftTokens); ++count) {
    all_accepted *= acceptance(count - 1);
    tokens += all_accepted;
    if (const float speed = tokens / (1 + token_cost * count); speed > best_speed) {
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

float& NgramDrafter::AcceptanceRate(size_t match) {
  return acceptance_[match <= 3 ? match - 1 : match <= 7 ? 3 : 4];
}

void NgramDrafter::Learn(std::span<const TokenId> sequence) {
  for (size_t i = 0; match_ > 0 && size_ + i < sequence.size(); ++i) {
    const bool hit = sequence[size_ + i] == sequence[source_ + i];
    Observe(AcceptanceRate(match_ + i), hit);
    if (!hit) break;
  }
}

std::vector<TokenId> NgramDrafter::Propose(std::span<const TokenId> sequence, int limit,
                                           float row_cost) {
  Learn(sequence);
  size_ = sequence.size();
  match_ = 0;
  for (size_t end = size_ - 1; end > 0 && match_ < kMaxNgram; --end) {
    size_t match = 0;
    while (match < std::min(end, kMaxNgram) &&
           sequence[end - 1 - match] == sequence[size_ - 1 - match]) {
      ++match;
    }
    if (match > match_) {
      match_ = match;
      source_ = end;
    }
  }
  if (match_ == 0) return {};
  std::vector<TokenId> draft(
      BestDraftLength(limit, row_cost, [&](int i) { return AcceptanceRate(match_ + i); }));
  // A continuation that reaches the end of the sequence wraps around, and so repeats.
  for (size_t i = 0; i < draft.size(); ++i) {
    draft[i] = sequence[source_ + i % (size_ - source_)];
  }
  return draft;
}

int DraftPacer::Count(int limit, float token_cost) {
  const int count = BestDraftLength(limit, token_cost, [&](int) { return acceptance_; });
  // Without drafts the rate is never measured, so it drifts back to its first value.
  if (count == 0) acceptance_ += 0.03F * (kInitialRate - acceptance_);
  return count;
}

void DraftPacer::Learn(int drafted, int accepted) {
  for (int i = 0; i < accepted; ++i) Observe(acceptance_, true);
  if (accepted < drafted) Observe(acceptance_, false);
}

}  // namespace parley::llm

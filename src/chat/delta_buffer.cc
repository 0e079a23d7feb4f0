#include "chat/delta_buffer.h"

#include <algorithm>
#include <string>
#include <utility>

namespace parley {

DeltaBuffer::DeltaBuffer(int candidates, const std::optional<CallSyntax>& calls) {
  // The engine refuses a count outside this range.
  for (int i = 0; i < std::clamp(candidates, 1, DecodeOptions::kMaxCandidates); ++i) {
    unsent_.push_back({.index = i});
    if (calls) parsers_.emplace_back(*calls);
  }
}

void DeltaBuffer::Add(const Candidate& piece) {
  Candidate& unsent = unsent_.at(piece.index);
  if (parsers_.empty()) {
    unsent.text += piece.text;
  } else {
    ToolCallParser& parser = parsers_[piece.index];
    parser.Feed(piece.text);
    if (piece.finish_reason != FinishReason::kNone) parser.Finish();
    unsent.text += parser.TakeText();
  }
  unsent.reasoning += piece.reasoning;
  unsent.tokens.insert(unsent.tokens.end(), piece.tokens.begin(), piece.tokens.end());
  unsent.scores.insert(unsent.scores.end(), piece.scores.begin(), piece.scores.end());
  unsent.finish_reason = piece.finish_reason;
}

bool DeltaBuffer::ready() const {
  return (!std::ranges::all_of(unsent_, &std::string::empty, &Candidate::text) ||
          !std::ranges::all_of(unsent_, &std::string::empty, &Candidate::reasoning) ||
          std::ranges::any_of(parsers_, &ToolCallParser::has_calls_to_take)) &&
         std::ranges::count(unsent_, FinishReason::kNone, &Candidate::finish_reason) > 0;
}

std::vector<Delta> DeltaBuffer::Take() {
  std::vector<Delta> deltas;
  for (Candidate& each : unsent_) {
    Delta& delta = deltas.emplace_back();
    delta.piece = std::exchange(each, {.index = each.index, .finish_reason = each.finish_reason});
    delta.reasoning = std::exchange(delta.piece.reasoning, {});
    if (parsers_.empty()) continue;
    delta.calls = parsers_[each.index].TakeCalls();
    delta.called = parsers_[each.index].called();
  }
  return deltas;
}

}  // namespace parley

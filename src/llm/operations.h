// The calls of a session. Each starts on a worker, and changes only its scope.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "llm/call_scope.h"

namespace parley::llm {

void RunPrefill(const Scope& scope, Content content, Reply<Usage> reply);
void RunDecode(const Scope& scope, std::optional<Content> content, DecodeOptions options,
               Session::OnPiece on_piece, Reply<Answer> reply);
void RunScore(const Scope& scope, Content prompt, std::vector<Content> targets,
              Reply<Scores> reply);

absl::Status UseCandidate(CallScope& scope, int index);
absl::Status AddCheckpoint(History& history, const std::string& label);
absl::Status RewindTo(History& history, const std::string& label);
SessionState Describe(const History& history);

// Fills in the step, and the times and rates of a call whose prefill ended at `prefilled`.
void CompleteUsage(const CallScope& scope, CallScope::Time prefilled, Usage& usage);
double PerSecond(int count, std::chrono::nanoseconds time);

}  // namespace parley::llm

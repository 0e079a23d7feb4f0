// What each call of a session does. All of it starts on a worker, and changes only its scope.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "llm/call_scope.h"

namespace parley::llm {

void RunPrefill(const Scope& scope, const Content& content, Reply<Usage> reply);
void RunDecode(const Scope& scope, const std::optional<Content>& content, DecodeOptions options,
               Session::OnPiece on_piece, Reply<Answer> reply);
void RunScore(const Scope& scope, const Content& prompt, std::vector<Content> targets,
              Reply<Scores> reply);

absl::Status UseCandidate(CallScope& scope, int index);
absl::Status AddCheckpoint(History& history, const std::string& label);
absl::Status RewindTo(History& history, const std::string& label);
SessionState Describe(const History& history);

// The session's conversation up to the start of an answer: with the content, which must not be
// empty, or else with the turn that is already open.
absl::StatusOr<Conversation> Question(const CallScope& scope, const Content* content);

// Fills in the step, and the times and rates of a call whose prefill ended at `prefilled`.
void CompleteUsage(const CallScope& scope, CallScope::Time prefilled, Usage& usage);
double PerSecond(int count, std::chrono::nanoseconds time);

}  // namespace parley::llm

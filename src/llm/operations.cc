#include "llm/operations.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "llm/prompt.h"

namespace parley::llm {
namespace {

absl::Status CheckLabel(const std::string& label) {
  if (!label.empty() && label.size() <= Session::kMaxLabelBytes && IsUtf8(label)) {
    return absl::OkStatus();
  }
  return Invalid("a label must be 1 to ", Session::kMaxLabelBytes, " bytes of UTF-8");
}

void Prefill(const Scope& scope, absl::StatusOr<Conversation> prompt, Reply<Usage> reply) {
  if (!prompt.ok()) return std::move(reply)(prompt.status());
  Job job = scope->NewJob(prompt->tokens());
  scope->history.current = {std::make_shared<Conversation>(*std::move(prompt))};
  job.done = [scope, reply = std::move(reply)](absl::StatusOr<JobReport> report) mutable {
    absl::StatusOr<Usage> usage = Usage{.prompt_tokens = scope->history.step()};
    if (report.ok()) {
      usage->cached_tokens = std::max(0, usage->prompt_tokens - report->computed_tokens);
      CompleteUsage(*scope, CallScope::Now(), *usage);
    } else {
      usage = report.status();
    }
    scope->Post([reply = std::move(reply), usage]() mutable { std::move(reply)(usage); });
  };
  scope->model().runtime->Submit(std::move(job));
}

}  // namespace

double PerSecond(int count, std::chrono::nanoseconds time) {
  return count > 0 && time.count() > 0 ? count / std::chrono::duration<double>(time).count() : 0;
}

void CompleteUsage(const CallScope& scope, CallScope::Time prefilled, Usage& usage) {
  usage.step = scope.history.step();
  usage.queue_time = scope.started - scope.queued;
  usage.prefill_time = prefilled - scope.started;
  usage.encoded_media = scope.encoded_media;
  usage.encoder_time = scope.encoder_time;
  usage.prefill_rate =
      PerSecond(usage.prompt_tokens - usage.cached_tokens, usage.prefill_time - usage.encoder_time);
}

void RunPrefill(const Scope& scope, Content content, Reply<Usage> reply) {
  PreparePrompt(scope, std::move(content),
                [scope, reply = std::move(reply)](absl::StatusOr<Conversation> prompt) mutable {
                  Prefill(scope, std::move(prompt), std::move(reply));
                });
}

absl::Status UseCandidate(CallScope& scope, int index) {
  Snapshot& current = scope.history.current;
  if (!current.candidates) {
    return absl::FailedPreconditionError(
        "there is no candidate to select; select one right after an answer");
  }
  const auto& [prompt, answers] = *current.candidates;
  if (index < 0 || index >= std::ssize(answers)) {
    return Invalid("there is no candidate ", index, "; the last answer has 0 to ",
                   answers.size() - 1);
  }
  PARLEY_ASSIGN_OR_RETURN(Conversation next, prompt.WithAnswer(*scope.config, answers[index]));
  current.conversation = std::make_shared<Conversation>(std::move(next));
  return absl::OkStatus();
}

absl::Status AddCheckpoint(History& history, const std::string& label) {
  PARLEY_RETURN_IF_ERROR(CheckLabel(label));
  std::erase_if(history.checkpoints,
                [&](const LabeledSnapshot& old) { return old.label == label; });
  if (history.checkpoints.size() == Session::kMaxCheckpoints) {
    return absl::ResourceExhaustedError(absl::StrCat("the session has ", Session::kMaxCheckpoints,
                                                     " checkpoints; reuse a label or rewind"));
  }
  history.checkpoints.push_back({label, history.current});
  return absl::OkStatus();
}

absl::Status RewindTo(History& history, const std::string& label) {
  PARLEY_RETURN_IF_ERROR(CheckLabel(label));
  const auto found = std::ranges::find(history.checkpoints, label, &LabeledSnapshot::label);
  if (found == history.checkpoints.end()) {
    return absl::NotFoundError(
        absl::StrCat("there is no checkpoint \"", absl::Utf8SafeCHexEscape(label),
                     "\"; it was never saved, or a rewind to an earlier one dropped it"));
  }
  history.current = found->snapshot;
  history.checkpoints.erase(found + 1, history.checkpoints.end());
  return absl::OkStatus();
}

SessionState Describe(const History& history) {
  const Conversation& conversation = *history.current.conversation;
  SessionState state{.step = history.step(),
                     .turn_open = conversation.turn_open(),
                     .messages = conversation.Messages(),
                     .tokens = conversation.tokens()};
  for (const LabeledSnapshot& snapshot : history.checkpoints)
    state.checkpoints.push_back(snapshot.label);
  return state;
}

}  // namespace parley::llm

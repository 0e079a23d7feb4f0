// The state of a session, and the copy of it that a running call works on.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "llm/call_control.h"
#include "llm/conversation.h"

namespace parley::llm {

struct Candidates {
  Conversation prompt;
  std::vector<AnswerRecord> answers;
};

struct Snapshot {
  std::shared_ptr<const Conversation> conversation;
  std::shared_ptr<const Candidates> candidates;  // null unless it ends with an answer
};

struct LabeledSnapshot {
  std::string label;
  Snapshot snapshot;
};

// All that can change in a session. Cheap to copy.
struct History {
  Snapshot current;
  std::vector<LabeledSnapshot> checkpoints;  // oldest first

  int step() const { return static_cast<int>(current.conversation->tokens().size()); }
};

struct CallScope {
  using Time = std::chrono::steady_clock::time_point;
  static Time Now() { return std::chrono::steady_clock::now(); }

  const Model& model() const { return *config->model; }

  Job NewJob(std::vector<TokenId> tokens) const {
    return {.owner = config->owner,
            .tokens = std::move(tokens),
            .inserts = inserts,
            .ticket = ticket,
            .cancelled = control->halt_flag()};
  }
  // Runs a task on a worker, so that it does not hold up the runtime's next batch.
  void Post(Executor::Task task) const {
    model().executor->Post(WorkClass::kInteractive, std::move(task));
  }

  std::shared_ptr<const SessionConfig> config;
  std::shared_ptr<CallControl> control;
  History history;  // a copy, which becomes the session's if the call succeeds
  uint64_t ticket = 0;
  Time queued;
  Time started;
  // The embeddings of the media in the call's context.
  std::shared_ptr<const std::vector<Insert>> inserts;
  int encoded_media = 0;
  std::chrono::nanoseconds encoder_time{0};
};

using Scope = std::shared_ptr<CallScope>;

// Ends a call. It is called once, on a worker but not from a callback of the runtime.
template <typename T>
using Reply = Session::Done<T>;

}  // namespace parley::llm

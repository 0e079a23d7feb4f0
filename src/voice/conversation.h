// The voice engine: one spoken conversation, from a recognizer's transcripts to a language model's
// answers. It decides when a turn ends, prefills while the user speaks, and handles barge-in.
#pragma once

#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/engine.h"
#include "voice/chat_session.h"
#include "voice/events.h"
#include "voice/strand.h"
#include "voice/turn_taker.h"

namespace parley::voice {

// Thread-safe. Calls take effect in order, and callbacks run one at a time.
class Conversation : public std::enable_shared_from_this<Conversation> {
 public:
  // The engine must outlive the conversation.
  static absl::StatusOr<std::shared_ptr<Conversation>> Open(Engine& engine,
                                                            ConversationOptions options);

  // Finds out whether the engine would answer with these options, so that no spoken turn is lost to
  // a fault in them. One check at a time.
  void Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done);
  // The last chunk's final event comes after that of every answer.
  void Push(Chunk chunk, Sink sink);
  // Ends what is under way, and every later chunk, with CANCELLED.
  void Cancel();

 private:
  // Holds a reference, since the task may drop the last other one.
  void Run(Executor::Task task) { shared_from_this()->strand_.Run(std::move(task)); }

  Strand strand_;  // for all that follows
  std::optional<ChatSession> chat_;
  std::optional<TurnTaker> turns_;
};

}  // namespace parley::voice

// The voice engine: one spoken conversation, from a recognizer's transcripts to a language model's
// answers. It decides when a turn ends, prefills while the user speaks, and handles barge-in.
#pragma once

#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/engine.h"
#include "voice/events.h"

namespace parley::voice {

struct ConversationOptions {
  static constexpr int kMaxInterruptWords = 100;

  SessionOptions session;  // its messages come before all turns, and are never dropped
  DecodeOptions decode;
  // An open utterance of this many words interrupts an answer; with 0, only a closed one does. One
  // word is too often a breath that the recognizer takes back.
  int interrupt_words = 2;
};

// Thread-safe. Calls take effect in order, and callbacks run one at a time.
class Conversation {
 public:
  // The engine must outlive the conversation.
  static absl::StatusOr<std::shared_ptr<Conversation>> Open(Engine& engine,
                                                            ConversationOptions options);

  virtual ~Conversation() = default;

  // Finds out whether the engine would answer with these options, so that no spoken turn is lost to
  // a fault in them. One check at a time.
  virtual void Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done) = 0;
  // For the answers that have yet to begin.
  virtual void SetDecodeOptions(DecodeOptions options) = 0;
  // The last chunk's final event comes after that of every answer.
  virtual void Push(Chunk chunk, Sink sink) = 0;
  // Ends what is under way, and every later chunk, with CANCELLED.
  virtual void Cancel() = 0;
};

}  // namespace parley::voice

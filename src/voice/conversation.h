// The voice engine: one conversation, from a recognizer's transcripts to a language model's answers
// and their sound. It decides when a turn ends, prepares the answer before that, and handles
// barge-in.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "voice/events.h"
#include "voice/strand.h"
#include "voice/turn_taker.h"

namespace parley::voice {

// Thread-safe. Callbacks run one at a time. A chunk or a command may come only once the one before
// has had its first event.
class Conversation : public std::enable_shared_from_this<Conversation> {
 public:
  // The ids of its items start with the prefix. The clock must outlive it.
  static std::shared_ptr<Conversation> Open(Settings settings, std::string id_prefix, Clock& clock);

  // The last chunk's final event comes after that of every answer.
  void Push(Chunk chunk, Sink sink);
  void Run(Command command, Sink sink);
  // Ends what is under way, and all that comes later, with CANCELLED.
  void Cancel();

 private:
  // Holds a reference, since the task may drop the last other one.
  void OnStrand(Executor::Task task) { shared_from_this()->strand_.Run(std::move(task)); }

  Strand strand_;  // for turns_
  std::optional<TurnTaker> turns_;
};

}  // namespace parley::voice

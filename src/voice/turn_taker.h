// Decides whose turn it is, from what each chunk of audio has brought.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "voice/dialogue.h"

namespace parley::voice {

// Not thread-safe, and a sink must not call back into it.
class TurnTaker {
 public:
  // With this much text, a turn ends at its next endpoint even if more words follow at once.
  static constexpr size_t kMaxTurnBytes = 64 << 10;

  // An utterance counts as speech once it has closed with any word, or has `interrupt_words` while
  // it is open. With 0, open utterances never count.
  TurnTaker(Dialogue& dialogue, int interrupt_words)
      : dialogue_(dialogue), interrupt_words_(interrupt_words) {}

  // The last chunk's final event comes after that of every answer.
  void Push(Chunk chunk, Sink sink);

  // Ends what is under way, and every later chunk, with CANCELLED.
  void Cancel();

 private:
  void BeginAnswer(Sink sink, std::vector<Transcript> utterances);
  void Interrupt(bool turn_may_go_on);
  void EndAnswer(absl::StatusOr<Event> event);

  Dialogue& dialogue_;
  const int interrupt_words_;

  std::string closed_;  // of the user's turn
  std::string open_;

  Sink answer_;  // set while one is under way
  int turn_ = 0;
  std::string question_;
  std::string sent_;
  Sink waiting_;  // a last chunk, behind that answer
  std::vector<Transcript> waiting_utterances_;
  bool cancelled_ = false;
};

}  // namespace parley::voice

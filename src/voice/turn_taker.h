// Decides whose turn it is, from what each chunk of audio has brought.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "voice/chat_session.h"

namespace parley::voice {

// Not thread-safe, and a sink must not call back into it.
class TurnTaker {
 public:
  // With this much text, a turn ends at its next endpoint even if more words follow at once.
  static constexpr size_t kMaxTurnBytes = 64 << 10;

  // An utterance counts as speech once it has closed with any word, or has `interrupt_words` while
  // it is open. With 0, open utterances never count.
  TurnTaker(ChatSession& chat, int interrupt_words)
      : chat_(chat), interrupt_words_(interrupt_words) {}

  // See Conversation for both.
  void Push(Chunk chunk, Sink sink);
  void Cancel();

 private:
  void BeginAnswer(Sink sink, std::vector<Transcript> utterances);
  void Interrupt(bool turn_may_go_on);
  void EndAnswer(absl::StatusOr<Event> event);

  ChatSession& chat_;
  const int interrupt_words_;

  std::string closed_;  // the closed utterances of the user's turn
  std::string open_;    // the partial transcript of the open utterance

  Sink answer_;  // set while an answer is under way
  int turn_ = 0;
  std::string question_;
  std::string sent_;
  Sink waiting_;  // the last chunk's sink, while it waits for that answer
  std::vector<Transcript> waiting_utterances_;
  bool cancelled_ = false;
};

}  // namespace parley::voice

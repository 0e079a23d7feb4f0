// Decides whose turn it is, from what each chunk of audio has brought.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "serving/models/voice/dialogue.h"

namespace parley::serving {

// What the recognizer made of one chunk.
struct Hearing {
  std::vector<std::string> closed;  // the utterances that ended in it
  std::optional<std::string> open;  // the one that goes on, if there is news of it
  bool last = false;
  bool cancel = false;  // the client asks for the answer to stop
};

// A chunk gets one kPartial; or kHeard, any number of kAnswer, and then kInterrupted or kDone.
struct VoiceEvent {
  enum class Kind { kPartial, kHeard, kAnswer, kInterrupted, kDone };

  bool final() const { return kind != Kind::kHeard && kind != Kind::kAnswer; }

  Kind kind = Kind::kPartial;
  int turn = 0;
  // The user's turn so far; all of it; a piece of the answer; or all of the answer that was sent.
  std::string text;
  AnswerEnd end;  // for kDone
};

// Not thread-safe, and a sink must not call back into it.
class TurnTaker {
 public:
  // Takes one chunk's events. An error is final.
  using Sink = absl::AnyInvocable<void(absl::StatusOr<VoiceEvent>)>;

  // With this much text, a turn ends at its next endpoint even if more words follow at once.
  static constexpr size_t kMaxTurnBytes = 64 << 10;

  // An utterance counts as speech once it has closed with any word, or has `interrupt_words` while
  // it is open. With 0, open utterances never count.
  TurnTaker(Dialogue& dialogue, int interrupt_words)
      : dialogue_(dialogue), interrupt_words_(interrupt_words) {}

  // The last chunk's final event comes after that of every answer.
  void Hear(const Hearing& hearing, Sink sink);

  // Ends what is under way with CANCELLED.
  void Cancel();

 private:
  void BeginAnswer(Sink sink);
  void Interrupt(bool turn_may_go_on);
  void EndAnswer(absl::StatusOr<VoiceEvent> event);

  Dialogue& dialogue_;
  const int interrupt_words_;

  std::string closed_;  // of the user's turn
  std::string open_;

  Sink answer_;  // set while one is under way
  int turn_ = 0;
  std::string question_;
  std::string sent_;
  Sink waiting_;  // a last chunk, behind that answer
};

}  // namespace parley::serving

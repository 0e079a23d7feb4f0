// What a conversation takes and gives.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/engine.h"
#include "parley/transcript.h"

namespace parley::voice {

struct ConversationOptions {
  static constexpr int kMaxInterruptWords = 100;

  SessionOptions session;  // its messages come before all turns, and are never dropped
  DecodeOptions decode;
  // An open utterance of this many words interrupts an answer; with 0, only a closed one does. One
  // word is too often a breath that the recognizer takes back.
  int interrupt_words = 2;
  // Optional, for metrics. The first gets each prefill's usage, on the engine's threads. The second
  // may wrap the callbacks of an answer that is about to begin.
  std::function<void(const Usage&)> on_prefill;
  std::function<void(Session::OnPiece&, Session::Done<Answer>&)> on_generate;
};

// What the recognizer made of one chunk of audio.
struct Chunk {
  // The utterances that closed in the chunk, and then the open one if there is news of it.
  std::vector<Transcript> transcripts;
  bool last = false;
  bool cancel = false;                  // the client asks for the answer to stop
  std::optional<DecodeOptions> decode;  // for the answers that have yet to begin
};

struct AnswerEnd {
  FinishReason reason = FinishReason::kNone;
  Usage usage;
  int dropped_turns = 0;  // to make room in the context, since the conversation began
};

// A chunk gets one kPartial; or kHeard, any number of kAnswer, and then kInterrupted or kDone.
struct Event {
  enum class Kind { kPartial, kHeard, kAnswer, kInterrupted, kDone };

  bool final() const { return kind != Kind::kHeard && kind != Kind::kAnswer; }

  Kind kind = Kind::kPartial;
  int turn = 0;
  // By kind: the user's turn so far; the whole turn; a piece of the answer; or, for the last two,
  // all of the answer that was sent.
  std::string text;
  std::vector<Transcript> utterances;  // those that the chunk closed, in its first event
  AnswerEnd end;                       // for kDone
};

// Takes one chunk's events, and must not block. An error is final.
using Sink = absl::AnyInvocable<void(absl::StatusOr<Event>)>;

}  // namespace parley::voice

// What a conversation takes and gives.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/generation.h"
#include "parley/synthesizer.h"
#include "parley/transcript.h"

namespace parley::voice {

class Responder;

// An entry of the history: a message, the assistant's call of a tool, or a tool's result.
struct Item {
  // Of its text parts. That of a call is its arguments.
  std::string text() const;

  std::string id;
  std::string role;  // as in Message
  Content content;
  std::string function;  // of a call
  std::string call_id;   // of a call or its result
  bool spoken = false;
  bool complete = true;
};

struct TurnRules {
  static constexpr int kMaxInterruptWords = 100;

  // An open utterance of this many words interrupts an answer, as does a closed one of any. One
  // word is too often a breath that the recognizer takes back. With 0, speech never interrupts.
  int interrupt_words = 2;
  bool answers = true;  // each turn, without an Ask
  bool patient = true;  // with a turn whose words seem unfinished
  // The client knows each item, so no turn is continued or forgotten once it has been heard.
  bool shares_history = false;
};

struct Settings {
  std::shared_ptr<const Responder> responder;
  std::shared_ptr<Synthesizer> synthesizer;  // null for answers in text alone
  SynthesisOptions sound;                    // names its sample rate
  TurnRules rules;
};

// What the recognizer made of one chunk of audio.
struct Chunk {
  // The utterances that closed in the chunk, and then the open one if there is news of it.
  std::vector<Transcript> transcripts;
  bool last = false;
  bool ends_turn = false;            // the client says so
  bool cancel = false;               // the client asks for the answer to stop
  bool clear = false;                // forget the user's turn so far
  std::optional<Settings> settings;  // for the answers that have yet to begin
};

// Answers the history as it is.
struct Ask {
  std::optional<Settings> settings;        // for this answer alone
  std::optional<std::vector<Item>> input;  // instead of the history
  bool keep = true;                        // in the history
};
struct AddItem {
  Item item;                         // it gets an id if it has none
  std::optional<std::string> after;  // an item's id, or empty for the start; by default the end
};
struct GetItem {
  std::string id;
};
struct DeleteItem {
  std::string id;
};
// Only this much of a spoken answer was played.
struct TruncateItem {
  std::string id;
  double seconds = 0;
};
using Command = std::variant<Ask, AddItem, GetItem, DeleteItem, TruncateItem>;

struct AnswerEnd {
  FinishReason reason = FinishReason::kNone;
  Usage usage;
  int dropped_turns = 0;  // to make room in the context, since the conversation began
};

// A chunk gets kPartial, or kHeard. An Ask gets kAsked, and any other command kItem. If kHeard or
// kAsked is not final, any number of kAnswer follow, and then kInterrupted or kDone.
struct Event {
  enum class Kind { kPartial, kHeard, kAnswer, kInterrupted, kDone, kAsked, kItem };

  Kind kind = Kind::kPartial;
  bool final = true;
  int turn = 0;
  // The user's turn so far, or the whole turn; a piece of the answer; or, at the answer's end, all
  // of it that was sent or, if it is spoken, played.
  std::string text;
  std::vector<Transcript> utterances;  // those that the chunk closed, in its first event
  std::vector<float> sound;            // in kAnswer, instead of text
  int sample_rate = 0;                 // of that

  // While the user has the floor, and in kHeard: the turn's times, and the id of its item.
  std::optional<TimeRange> speech;
  std::string turn_id;
  // The turn; the answer's message, without content; at its end, its message and calls, as far as
  // it has any; or what the command named.
  std::vector<Item> items;
  std::string previous_id;  // of the item before the first of those that is new
  AnswerEnd end;            // for kDone
};

struct Sink {
  // Takes the events of one chunk or command, and must not block. An error is final.
  absl::AnyInvocable<void(absl::StatusOr<Event>)> send;
  // Whether sound should wait for the client to read. May be null.
  std::function<bool()> congested;
};

}  // namespace parley::voice

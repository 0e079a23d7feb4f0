// Decides whose turn it is, from what each chunk of audio has brought.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "voice/history.h"
#include "voice/lookahead.h"
#include "voice/reply.h"
#include "voice/user_turn.h"

namespace parley::voice {

// Not thread-safe, and a sink must not call back into it.
class TurnTaker {
 public:
  // The silence that ends a turn whose words seem unfinished.
  static constexpr double kPatienceSeconds = 0.9;

  TurnTaker(Settings settings, std::string id_prefix, Clock& clock, Post post);

  // See Conversation for these.
  void Push(Chunk chunk, Sink sink);
  void Run(Command command, Sink sink);
  void Cancel();

 private:
  // The chunk that has yet to get its first event.
  struct Pending {
    Chunk chunk;
    Sink sink;
  };
  // The answer that is under way.
  struct Answering {
    Sink sink;
    std::shared_ptr<Reply> reply;
    Item message;
    bool keep = true;
    bool begun = false;  // the client knows of the message
    std::optional<Item> question;
  };

  void YieldToUser(const Chunk& chunk);
  void Decide();
  void SendPartial();
  void EndTurn();
  void BeginAnswer(Answering answer);
  void SendPiece(Event piece);
  void OnAnswerEnd(absl::StatusOr<Responder::Outcome> outcome);
  void Interrupt(bool by_speech);
  Event StopAnswer(bool turn_goes_on);
  void EndAnswer(absl::StatusOr<Event> event);
  absl::StatusOr<Item> Edit(Command command);

  Item Message() const;
  bool answer_holds_floor() const { return answer_ && settings_.rules.interrupt_words > 0; }
  void DescribeTurn(Event& event) const;
  void ResetLookahead() { lookahead_.emplace(history_, settings_, clock_, post_); }
  std::string NewId();

  Settings settings_;
  const std::string id_prefix_;
  Clock& clock_;
  const Post post_;
  int ids_ = 0;

  History history_;
  int turns_ = 0;  // the answers that were kept, dropped ones included
  UserTurn user_;
  std::string turn_id_ = NewId();
  bool listening_ = false;  // audio has come, and more may
  std::optional<Lookahead> lookahead_;
  std::optional<Pending> pending_;
  std::optional<Answering> answer_;
  bool cancelled_ = false;
};

}  // namespace parley::voice

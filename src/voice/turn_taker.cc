#include "voice/turn_taker.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"

namespace parley::voice {

using Kind = Event::Kind;

TurnTaker::TurnTaker(Settings settings, std::string id_prefix, Clock& clock, Post post)
    : settings_(std::move(settings)),
      id_prefix_(std::move(id_prefix)),
      clock_(clock),
      post_(std::move(post)) {
  ResetLookahead();
}

void TurnTaker::Push(Chunk chunk, Sink sink) {
  if (cancelled_) return sink.send(CallCancelled());
  if (chunk.settings) {
    settings_ = *std::exchange(chunk.settings, std::nullopt);
    ResetLookahead();
  }
  listening_ |= !chunk.transcripts.empty() && chunk.transcripts.back().end > 0;
  listening_ &= !chunk.last;
  user_.Hear(chunk.transcripts);
  if (chunk.clear) user_ = {};
  if (answer_ && chunk.cancel) Interrupt(/*by_speech=*/false);
  if (answer_holds_floor()) YieldToUser(chunk);
  pending_ = {std::move(chunk), std::move(sink)};
  Decide();
}

// Words take too long to tell whether speech is meant to interrupt, so the sound waits meanwhile.
void TurnTaker::YieldToUser(const Chunk& chunk) {
  if (user_.TakesFloor(settings_.rules.interrupt_words) ||
      (chunk.ends_turn && (user_.has_closed() || settings_.rules.shares_history))) {
    return Interrupt(/*by_speech=*/true);
  }
  user_.TakeClosed();
  answer_->reply->Hold(!chunk.last && user_.MayTakeFloor());
}

void TurnTaker::Decide() {
  const TurnRules& rules = settings_.rules;
  const Chunk& chunk = pending_->chunk;
  if (answer_ && chunk.last) return;  // until the answer has ended
  const bool may_end = !answer_ || !rules.answers;
  if (chunk.ends_turn && rules.shares_history) return EndTurn();
  if (!may_end) return SendPartial();
  if ((chunk.ends_turn || chunk.last) && user_.has_closed()) return EndTurn();

  bool ends = user_.AtEndpoint(rules.interrupt_words);
  if (user_.InPause() && (!ends || user_.silence() > 0)) {
    lookahead_->Prepare(user_.text());
    if (ends && user_.silence() < kPatienceSeconds) {
      const std::optional<bool> finished = lookahead_->SeemsFinished([this] { Decide(); });
      if (!finished) return;
      ends = *finished;
    }
  } else if (!ends && !answer_) {
    lookahead_->Prefill(user_.text());
  }
  ends ? EndTurn() : SendPartial();
}

void TurnTaker::DescribeTurn(Event& event) const {
  event.speech = user_.times();
  event.turn_id = turn_id_;
}

void TurnTaker::SendPartial() {
  Pending pending = *std::exchange(pending_, std::nullopt);
  Event event{
      .turn = turns_, .text = user_.text(), .utterances = std::move(pending.chunk.transcripts)};
  if (!answer_holds_floor()) DescribeTurn(event);
  pending.sink.send(std::move(event));
}

void TurnTaker::EndTurn() {
  Pending pending = *std::exchange(pending_, std::nullopt);
  Event heard{.kind = Kind::kHeard,
              .final = !settings_.rules.answers || answer_ ||
                       (pending.chunk.ends_turn && settings_.rules.shares_history),
              .turn = turns_,
              .utterances = std::move(pending.chunk.transcripts)};
  DescribeTurn(heard);
  heard.text = user_.TakeClosed();
  const Item question{.id = std::exchange(turn_id_, NewId()),
                      .role = "user",
                      .content = heard.text,
                      .spoken = true};
  std::shared_ptr<Reply> reply = lookahead_->Take(heard.text);
  ResetLookahead();
  history_.Append(question);
  heard.items = {question};
  heard.previous_id = history_.IdBefore(question.id);
  const bool answers = !heard.final;
  pending.sink.send(std::move(heard));
  if (!answers) return;
  if (reply == nullptr) reply = Reply::Start(settings_, history_.Prompt(), clock_, post_);
  BeginAnswer({.sink = std::move(pending.sink), .reply = std::move(reply), .question = question});
}

void TurnTaker::BeginAnswer(Answering answer) {
  const std::shared_ptr<Reply> reply = answer.reply;
  answer.message = {
      .id = NewId(), .role = "assistant", .spoken = reply->settings().synthesizer != nullptr};
  answer_ = std::move(answer);
  const auto on_sound = [this,
                         rate = reply->settings().sound.sample_rate](std::vector<float> sound) {
    SendPiece({.sound = std::move(sound), .sample_rate = rate});
  };
  reply->Release({.on_text = [this](std::string text) { SendPiece({.text = std::move(text)}); },
                  .sound = {.on_sound = on_sound,
                            .congested = answer_->sink.congested,
                            .paced = listening_ && settings_.rules.interrupt_words > 0},
                  .on_end = std::bind_front(&TurnTaker::OnAnswerEnd, this)});
}

void TurnTaker::SendPiece(Event piece) {
  piece.kind = Kind::kAnswer;
  piece.final = false;
  piece.turn = turns_;
  if (!std::exchange(answer_->begun, true)) {
    if (answer_->keep) history_.Append(answer_->message, answer_->reply->timeline());
    piece.items = {answer_->message};
    piece.previous_id = history_.IdBefore(answer_->message.id);
  }
  answer_->sink.send(std::move(piece));
}

// An answer that is not kept, or that the client has deleted, is in no history.
Item TurnTaker::Message() const {
  Item message = answer_->message;
  message.content = answer_->reply->timeline()->text;
  return history_.Get(message.id).value_or(message);
}

void TurnTaker::OnAnswerEnd(absl::StatusOr<Responder::Outcome> outcome) {
  if (!outcome.ok()) {
    StopAnswer(/*turn_goes_on=*/false);
    return EndAnswer(outcome.status());
  }
  Event done{.kind = Kind::kDone, .turn = turns_++, .text = answer_->reply->timeline()->text};
  if (answer_->begun) done.items = {Message()};
  for (Item& call : outcome->calls) {
    call.id = NewId();
    call.call_id = "call_" + call.id.substr(call.id.find('_') + 1);
    if (answer_->keep) history_.Append(call);
    if (&call == &outcome->calls.front()) done.previous_id = history_.IdBefore(call.id);
    done.items.push_back(call);
  }
  if (answer_->keep) {
    const Responder& responder = *answer_->reply->settings().responder;
    history_.Drop(answer_->reply->left_out());
    history_.MakeRoom(outcome->usage.prompt_tokens + outcome->usage.output_tokens,
                      responder.context_length(), responder.fixed_bytes());
  }
  done.end = {outcome->reason, outcome->usage, history_.dropped_turns()};
  EndAnswer(std::move(done));
}

void TurnTaker::Interrupt(bool by_speech) {
  Event event = StopAnswer(/*turn_goes_on=*/by_speech);
  if (by_speech) DescribeTurn(event);
  EndAnswer(std::move(event));
}

// The history keeps what has reached the user. If that is nothing, the user had only paused.
Event TurnTaker::StopAnswer(bool turn_goes_on) {
  Event event{.kind = Kind::kInterrupted, .turn = turns_};
  answer_->message.complete = false;
  history_.Interrupt(answer_->message.id, answer_->reply->PlayedSeconds());
  if (answer_->begun) {
    event.items = {Message()};
    event.text = event.items.front().text();
  }
  if (!event.text.empty() || settings_.rules.shares_history || !answer_->question) {
    ++turns_;
    return event;
  }
  history_.Remove(answer_->message.id).IgnoreError();
  history_.Remove(answer_->question->id).IgnoreError();
  if (turn_goes_on) user_.Continue(answer_->question->text());
  return event;
}

void TurnTaker::EndAnswer(absl::StatusOr<Event> event) {
  std::exchange(answer_, std::nullopt)->sink.send(std::move(event));
  ResetLookahead();
  if (pending_) Decide();
}

void TurnTaker::Run(Command command, Sink sink) {
  if (cancelled_) return sink.send(CallCancelled());
  if (Ask* ask = std::get_if<Ask>(&command)) {
    if (answer_) {
      return sink.send(
          absl::AlreadyExistsError("an answer is under way; wait for its end, or cancel it first"));
    }
    ResetLookahead();
    sink.send(Event{.kind = Kind::kAsked, .final = false, .turn = turns_});
    for (Item& item : ask->input ? std::span(*ask->input) : std::span<Item>()) item.id = NewId();
    auto reply =
        Reply::Start(ask->settings.value_or(settings_),
                     ask->input ? *std::move(ask->input) : history_.Prompt(), clock_, post_);
    return BeginAnswer({.sink = std::move(sink), .reply = std::move(reply), .keep = ask->keep});
  }
  if (!std::holds_alternative<GetItem>(command)) ResetLookahead();
  absl::StatusOr<Item> item = Edit(std::move(command));
  if (!item.ok()) return sink.send(item.status());
  sink.send(Event{.kind = Kind::kItem,
                  .turn = turns_,
                  .items = {*item},
                  .previous_id = history_.IdBefore(item->id)});
}

absl::StatusOr<Item> TurnTaker::Edit(Command command) {
  if (const auto* get = std::get_if<GetItem>(&command)) return history_.Get(get->id);
  if (const auto* removal = std::get_if<DeleteItem>(&command)) return history_.Remove(removal->id);
  if (const auto* cut = std::get_if<TruncateItem>(&command)) {
    return history_.Truncate(cut->id, cut->seconds);
  }
  auto& addition = std::get<AddItem>(command);
  if (addition.item.id.empty()) addition.item.id = NewId();
  Item item = addition.item;
  PARLEY_RETURN_IF_ERROR(history_.Insert(std::move(addition)));
  return item;
}

void TurnTaker::Cancel() {
  cancelled_ = true;
  ResetLookahead();
  if (answer_) std::exchange(answer_, std::nullopt)->sink.send(CallCancelled());
  if (pending_) std::exchange(pending_, std::nullopt)->sink.send(CallCancelled());
}

std::string TurnTaker::NewId() { return absl::StrCat(id_prefix_, ++ids_); }

}  // namespace parley::voice

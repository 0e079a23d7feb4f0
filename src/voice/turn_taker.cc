#include "voice/turn_taker.h"

#include <utility>

#include "base/errors.h"
#include "voice/spoken_words.h"

namespace parley::voice {

using Kind = Event::Kind;

void TurnTaker::Push(Chunk chunk, Sink sink) {
  if (cancelled_) return sink(CallCancelled());
  std::vector<Transcript>& utterances = chunk.transcripts;
  if (chunk.last || !utterances.empty()) open_.clear();
  if (!utterances.empty() && !utterances.back().final) {
    open_ = std::move(utterances.back().text);
    utterances.pop_back();
  }
  std::string ended;
  for (const Transcript& utterance : utterances) AppendUtterance(utterance.text, ended);

  const bool speaking = interrupt_words_ > 0 && CountWords(open_) >= interrupt_words_;

  if (answer_ && (chunk.cancel || speaking || !ended.empty())) Interrupt(!chunk.cancel);
  AppendUtterance(ended, closed_);
  // This is also how a turn ends when what seemed to continue it comes to nothing.
  if (!closed_.empty() && (!speaking || closed_.size() > kMaxTurnBytes)) {
    return BeginAnswer(std::move(sink), std::move(utterances));
  }
  if (answer_ && chunk.last) {
    waiting_ = std::move(sink);
    waiting_utterances_ = std::move(utterances);
    return;
  }
  std::string text = closed_;
  AppendUtterance(open_, text);
  if (!answer_) chat_.Prefill(text);
  sink(Event{.kind = Kind::kPartial,
             .turn = chat_.turns(),
             .text = std::move(text),
             .utterances = std::move(utterances)});
}

void TurnTaker::BeginAnswer(Sink sink, std::vector<Transcript> utterances) {
  answer_ = std::move(sink);
  turn_ = chat_.turns();
  question_ = std::exchange(closed_, {});
  sent_.clear();
  answer_(Event{
      .kind = Kind::kHeard, .turn = turn_, .text = question_, .utterances = std::move(utterances)});
  const auto on_text = [this](std::string_view text) {
    sent_ += text;
    answer_(Event{.kind = Kind::kAnswer, .turn = turn_, .text = std::string(text)});
  };
  const auto on_end = [this](const absl::StatusOr<AnswerEnd>& end) {
    if (!end.ok()) return EndAnswer(end.status());
    EndAnswer(Event{.kind = Kind::kDone, .turn = turn_, .text = sent_, .end = *end});
  };
  chat_.Answer(question_, {on_text, on_end});
}

void TurnTaker::Interrupt(bool turn_may_go_on) {
  chat_.Stop();
  if (turn_may_go_on && sent_.empty()) closed_ = question_;
  EndAnswer(Event{.kind = Kind::kInterrupted, .turn = turn_, .text = sent_});
}

void TurnTaker::EndAnswer(absl::StatusOr<Event> event) {
  std::exchange(answer_, nullptr)(std::move(event));
  if (!waiting_) return;
  std::exchange(waiting_, nullptr)(
      Event{.turn = chat_.turns(), .utterances = std::move(waiting_utterances_)});
}

void TurnTaker::Cancel() {
  cancelled_ = true;
  chat_.Stop();
  if (answer_) std::exchange(answer_, nullptr)(CallCancelled());
  if (waiting_) std::exchange(waiting_, nullptr)(CallCancelled());
}

}  // namespace parley::voice

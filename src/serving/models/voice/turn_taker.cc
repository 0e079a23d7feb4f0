#include "serving/models/voice/turn_taker.h"

#include <utility>

#include "serving/errors.h"
#include "serving/models/voice/spoken_words.h"

namespace parley::serving {

using Kind = VoiceEvent::Kind;

void TurnTaker::Hear(const Hearing& hearing, Sink sink) {
  std::string ended;
  for (const std::string& utterance : hearing.closed) AppendUtterance(utterance, ended);
  if (hearing.open || hearing.last || !hearing.closed.empty()) open_ = hearing.open.value_or("");
  const bool speaking = interrupt_words_ > 0 && CountWords(open_) >= interrupt_words_;

  if (answer_ && (hearing.cancel || speaking || !ended.empty())) Interrupt(!hearing.cancel);
  AppendUtterance(ended, closed_);
  // This is also how a turn ends when what seemed to continue it comes to nothing.
  if (!closed_.empty() && (!speaking || closed_.size() > kMaxTurnBytes)) {
    return BeginAnswer(std::move(sink));
  }
  if (answer_ && hearing.last) {
    waiting_ = std::move(sink);
    return;
  }
  std::string text = closed_;
  AppendUtterance(open_, text);
  if (!answer_) dialogue_.Expect(text);
  sink(VoiceEvent{.kind = Kind::kPartial, .turn = dialogue_.turns(), .text = std::move(text)});
}

void TurnTaker::BeginAnswer(Sink sink) {
  answer_ = std::move(sink);
  turn_ = dialogue_.turns();
  question_ = std::exchange(closed_, {});
  sent_.clear();
  answer_(VoiceEvent{.kind = Kind::kHeard, .turn = turn_, .text = question_});
  const auto on_text = [this](std::string_view text) {
    sent_ += text;
    answer_(VoiceEvent{.kind = Kind::kAnswer, .turn = turn_, .text = std::string(text)});
  };
  const auto on_end = [this](const absl::StatusOr<AnswerEnd>& end) {
    if (!end.ok()) return EndAnswer(end.status());
    EndAnswer(VoiceEvent{.kind = Kind::kDone, .turn = turn_, .text = sent_, .end = *end});
  };
  dialogue_.Answer(question_, {on_text, on_end});
}

void TurnTaker::Interrupt(bool turn_may_go_on) {
  dialogue_.Stop();
  if (turn_may_go_on && sent_.empty()) closed_ = question_;
  EndAnswer(VoiceEvent{.kind = Kind::kInterrupted, .turn = turn_, .text = sent_});
}

void TurnTaker::EndAnswer(absl::StatusOr<VoiceEvent> event) {
  std::exchange(answer_, nullptr)(std::move(event));
  if (waiting_) std::exchange(waiting_, nullptr)(VoiceEvent{.turn = dialogue_.turns()});
}

void TurnTaker::Cancel() {
  dialogue_.Stop();
  if (answer_) std::exchange(answer_, nullptr)(CallCancelled());
  if (waiting_) std::exchange(waiting_, nullptr)(CallCancelled());
}

}  // namespace parley::serving

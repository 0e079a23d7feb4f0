#include "serving/models/speech/live_stream.h"

#include <algorithm>
#include <utility>

namespace parley::serving {

bool LiveStream::Add(Pace& pace, const Chunk& chunk) const {
  return pace.Add(chunk.seconds, setup_.headroom->Now() - chunk.waited, chunk.last);
}

Pace LiveStream::WithBacklog(Pace pace, Backlog backlog) const {
  backlog([&](const Chunk& chunk) {
    if (pace.ended() || pace.is_recording()) return false;
    Add(pace, chunk);
    return true;
  });
  return pace;
}

absl::StatusOr<bool> LiveStream::Admit(const Chunk& first, Backlog backlog,
                                       const std::shared_ptr<Carrier>& carrier) {
  if (setup_.cost == nullptr) return true;
  Headroom& headroom = *setup_.headroom;
  const absl::StatusOr<Headroom::SeatId> seat = headroom.Admit(setup_.cost, carrier, first.seconds);
  seat_ = seat.value_or(0);
  if (seat.ok()) return true;
  Pace pace;
  Add(pace, first);
  pace = WithBacklog(pace, backlog);
  if (pace.ended() || pace.is_recording()) return true;
  // Among calls, a newcomer is taken for one too, and refused at once.
  waiting_ = pace.rush_end() > headroom.Now() && (waiting_ || headroom.IsRushed());
  if (waiting_) return false;
  return seat.status();
}

bool LiveStream::Take(const Chunk& chunk, Backlog backlog,
                      const std::shared_ptr<Carrier>& carrier) {
  Headroom& headroom = *setup_.headroom;
  const bool rushes = headroom.Now() - chunk.waited <= pace_.rush_end();
  const bool may_rush = rushes || !std::exchange(begun_, true);
  bool live = Add(pace_, chunk);
  recording_ = pace_.is_recording() ||
               (rushes && (recording_ || WithBacklog(pace_, backlog).is_recording()));
  if (recording_) {
    headroom.Leave(std::exchange(seat_, 0), false);
    live = false;
  } else if (setup_.cost != nullptr &&
             !headroom.Renew(seat_, carrier, may_rush ? pace_.rush_end() : 0)) {
    seat_ = live ? headroom.Admit(setup_.cost, carrier, chunk.seconds).value_or(0) : 0;
    live = seat_ != 0;
  }
  live_seconds_ = live ? std::optional(chunk.seconds) : std::nullopt;
  return live;
}

double LiveStream::SpokenAnew(double start, double end) {
  const double from = std::max(start, spoken_to_);
  spoken_to_ = std::max(spoken_to_, end);
  return std::max(end - from, 0.);
}

void LiveStream::Done(std::span<const Transcript> results) {
  constexpr double kLongestWord = 1;
  const double closed_before = closed_;
  double spoken = 0;
  for (const Transcript& result : results) {
    if (result.final) closed_ = result.end;
    if (result.final && !result.words.empty()) {
      spoken += SpokenAnew(result.words.front().start, result.words.back().end);
    }
    // Partial text has no times, but it grows while words come.
    const size_t length = result.final ? 0 : result.text.size();
    if (std::exchange(partial_length_, length) < length && !setup_.works_at_endpoints) {
      spoken += SpokenAnew(result.end - kLongestWord, result.end);
    }
  }
  if (setup_.cost == nullptr || !live_seconds_) return;
  // Audio whose work is yet to come would make the model look cheap while callers pour in.
  setup_.cost->Count(setup_.works_at_endpoints ? closed_ - closed_before : *live_seconds_, spoken);
}

}  // namespace parley::serving

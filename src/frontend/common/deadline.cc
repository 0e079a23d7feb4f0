#include "frontend/common/deadline.h"

#include <optional>
#include <utility>

namespace parley::frontend {

struct Deadline::State : std::enable_shared_from_this<State> {
  explicit State(Clock& timers) : clock(timers) {}
  ~State() { Disarm(); }

  void Disarm() {
    if (timer) clock.Cancel(*std::exchange(timer, std::nullopt));
  }

  void Arm() {
    Disarm();
    timer = clock.RunAt(*due, [transport = transport, weak = weak_from_this()] {
      const auto connection = transport.lock();
      if (connection == nullptr) return;
      connection->Post([weak] {
        if (const auto self = weak.lock()) self->Check();
      });
    });
  }

  void Check() {
    Disarm();
    if (!due) return;
    if (clock.Now() < *due) {
      Arm();
    } else {
      due.reset();
      expired();
    }
  }

  Clock& clock;
  std::weak_ptr<Transport> transport;
  absl::AnyInvocable<void()> expired;
  std::optional<Clock::Time> due;
  std::optional<Clock::Timer> timer;
};

Deadline::Deadline(Clock& clock, std::weak_ptr<Transport> transport,
                   absl::AnyInvocable<void()> expired)
    : state_(std::make_shared<State>(clock)) {
  state_->transport = std::move(transport);
  state_->expired = std::move(expired);
}

void Deadline::SetIn(Clock::Duration wait) {
  state_->due = state_->clock.Now() + wait;
  if (!state_->timer || state_->timer->time > *state_->due) state_->Arm();
}

void Deadline::Clear() { state_->due.reset(); }

}  // namespace parley::frontend

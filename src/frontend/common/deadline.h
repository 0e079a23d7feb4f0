#pragma once

#include <memory>

#include "absl/functional/any_invocable.h"
#include "base/clock.h"
#include "frontend/common/transport.h"

namespace parley::frontend {

// A connection's time limit, for its thread only. Moving it later costs no timer.
class Deadline {
 public:
  Deadline() = default;

  // On expiry, calls that member of `owner`, unless the owner is gone by then.
  template <typename Owner>
  Deadline(Clock& clock, std::weak_ptr<Transport> transport, const std::shared_ptr<Owner>& owner,
           void (Owner::*expired)())
      : Deadline(clock, std::move(transport), [weak = std::weak_ptr(owner), expired] {
          if (const auto alive = weak.lock()) (*alive.*expired)();
        }) {}

  void SetIn(Clock::Duration wait);
  void Clear();

 private:
  struct State;

  Deadline(Clock& clock, std::weak_ptr<Transport> transport, absl::AnyInvocable<void()> expired);

  std::shared_ptr<State> state_;
};

}  // namespace parley::frontend

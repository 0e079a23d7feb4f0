#include "transformer/team.h"

#include <chrono>
#include <new>
#include <thread>

namespace parley::transformer {
namespace {

// One turn of a spin-wait. It yields now and then, since the awaited thread may need this core.
void Spin(int& spins) {
  constexpr int kSpinsBeforeYield = 256;
  if (++spins % kSpinsBeforeYield == 0) {
    spins = 0;
    std::this_thread::yield();
  }
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

bool Team::State::RunOnePart() {
  int left = unclaimed.load(std::memory_order_relaxed);
  while (left > 0 && !unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) {
  }
  if (left <= 0) return false;
  try {
    part(body, count - left);
  } catch (const std::bad_alloc&) {
    failed = true;
  }
  unfinished.fetch_sub(1, std::memory_order_release);
  return true;
}

void Team::Recruit() {
  if (!state_->open) state_->open = true;
  for (int idle = executor_.spare(); idle > 0; --idle) {
    const WorkMeter::Scope unmetered(nullptr);
    executor_.Post(work_class_, [state = state_, meter = meter_, &executor = executor_] {
      ++state->helpers;
      std::chrono::nanoseconds worked{0};
      for (int spins = 0; state->open && executor.spare() >= 0;) {
        if (state->unclaimed.load(std::memory_order_relaxed) <= 0) {
          Spin(spins);
          continue;
        }
        const auto began = std::chrono::steady_clock::now();
        state->RunOnePart();
        worked += std::chrono::steady_clock::now() - began;
      }
      --state->helpers;
      if (meter != nullptr) meter->Add(worked);
    });
  }
}

void Team::Run(int count, Part part, const void* body) {
  if (count == 1 || width() == 1) {
    Parallel::Run(count, part, body);
    return;
  }
  State& state = *state_;
  state.count = count;
  state.part = part;
  state.body = body;
  state.unfinished.store(count, std::memory_order_relaxed);
  state.unclaimed.store(count, std::memory_order_release);
  while (state.RunOnePart()) {
  }
  for (int spins = 0; state.unfinished.load(std::memory_order_acquire) > 0;) Spin(spins);
  if (state.failed && state.failed.exchange(false)) throw std::bad_alloc();
}

}  // namespace parley::transformer

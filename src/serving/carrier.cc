#include "serving/carrier.h"

namespace parley::serving {

void Carrier::Watch(std::weak_ptr<Watcher> watcher) {
  const std::lock_guard lock(mutex_);
  if (!watchers_.insert(std::move(watcher)).second) return;
  std::erase_if(watchers_, [](const auto& each) { return each.expired(); });
}

bool Carrier::Lose() {
  if (lost_.exchange(true)) return false;
  std::unique_lock lock(mutex_);
  const auto watchers = std::exchange(watchers_, {});
  lock.unlock();
  for (const auto& watcher : watchers) {
    if (const auto alive = watcher.lock()) alive->OnCarrierLost();
  }
  return true;
}

}  // namespace parley::serving

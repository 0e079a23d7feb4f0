#include "serving/request.h"

#include <algorithm>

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

const Tensor* Request::FindInput(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &Tensor::name);
  return found == inputs.end() ? nullptr : &*found;
}

size_t Request::ByteSize() const {
  size_t size = id.size();
  for (const Tensor& input : inputs) {
    size += sizeof(input) + input.name.size() + input.shape.size() * 8 + input.data.size();
  }
  for (const std::string& output : outputs) size += sizeof(std::string) + output.size();
  for (const auto& [key, value] : parameters) {
    const auto* text = std::get_if<std::string>(&value);
    size += sizeof(value) + key.size() + (text != nullptr ? text->size() : 0);
  }
  return size;
}

}  // namespace parley::serving

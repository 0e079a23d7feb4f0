#include "llm/media/steps_queue.h"

#include <utility>

namespace parley::llm {

void StepsQueue::Add(std::string key, transformer::StepsTask task) {
  {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::make_shared<Entry>(std::move(key), std::move(task)));
  }
  Dispatch();
}

void StepsQueue::Dispatch() {
  const std::scoped_lock lock(mutex_);
  for (std::shared_ptr<Entry>& entry : waiting_) {
    if (*entry->task.cancelled) {
      transformer::RunSteps(executor_, device_, std::move(entry->task));  // which ends it at once
      entry = nullptr;
    } else if (running_.size() < max_running_ && running_.insert(entry->key).second) {
      Start(std::exchange(entry, nullptr));
    }
  }
  waiting_.remove(nullptr);
}

void StepsQueue::Start(std::shared_ptr<Entry> entry) {
  Entry& held = *entry;
  auto done = [self = shared_from_this(), entry = std::move(entry)](absl::Status status) {
    {
      const std::scoped_lock lock(self->mutex_);
      self->running_.erase(entry->key);
    }
    self->Dispatch();
    std::move(entry->task.done)(std::move(status));
  };
  transformer::RunSteps(executor_, device_,
                        {.work_class = held.task.work_class,
                         .start = [this, &held](nn::Queue& queue) { return Run(queue, held); },
                         .cancelled = held.task.cancelled,
                         .done = std::move(done)});
}

transformer::Steps StepsQueue::Run(nn::Queue& queue, Entry& entry) {
  for (transformer::Steps steps = entry.task.start(queue); steps.Advance();) {
    Dispatch();
    co_yield transformer::kPause;
  }
}

}  // namespace parley::llm

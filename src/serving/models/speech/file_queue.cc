#include "serving/models/speech/file_queue.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace parley::serving {

FileQueue::Turn FileQueue::TryEnter(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return waiting_.empty() ? TurnIfItFits(bytes) : nullptr;
}

void FileQueue::Wait(const void* key, size_t bytes, Start start) {
  std::unique_lock lock(mutex_);
  waiting_.push_back({key, bytes, std::move(start)});
  StartWaiting(std::move(lock));
}

void FileQueue::Withdraw(const void* key) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(waiting_, key, &Waiting::key);
  if (found == waiting_.end()) return;
  Start start = std::move(found->start);
  waiting_.erase(found);
  lock.unlock();
  std::move(start)(nullptr);
}

FileQueue::Turn FileQueue::TurnIfItFits(size_t bytes) {
  if (running_bytes_ > 0 && budget_.Room() < running_bytes_ + 2 * bytes) return nullptr;
  running_bytes_ += bytes;
  return {new MemoryBudget::Claim(budget_, bytes),
          [self = shared_from_this(), bytes](const MemoryBudget::Claim* claim) {
            delete claim;
            std::unique_lock lock(self->mutex_);
            self->running_bytes_ -= bytes;
            self->StartWaiting(std::move(lock));
          }};
}

void FileQueue::StartWaiting(std::unique_lock<std::mutex> lock) {
  std::vector<std::pair<Start, Turn>> due;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Turn turn = TurnIfItFits(waiting_.front().bytes);
    if (turn == nullptr) break;
    due.emplace_back(std::move(waiting_.front().start), std::move(turn));
  }
  lock.unlock();
  for (auto& [start, turn] : due) std::move(start)(std::move(turn));
}

}  // namespace parley::serving

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "absl/functional/any_invocable.h"
#include "base/memory_budget.h"
#include "serving/upload.h"

namespace parley::serving {

// Lets whole recordings be decoded while there is memory for them, in their order of arrival. They
// leave as much again to live streams, and one always runs. Thread-safe. All speech models of a
// server share one, which must be owned by a shared_ptr.
class FileQueue : public std::enable_shared_from_this<FileQueue> {
 public:
  // Held while a recording is decoded.
  using Turn = std::shared_ptr<void>;
  // Gets null after Withdraw. It must not block.
  using Start = absl::AnyInvocable<void(Turn) &&>;

  FileQueue(MemoryBudget& budget, uint64_t max_parked_bytes)
      : budget_(budget), max_parked_bytes_(max_parked_bytes) {}

  // A turn for a recording that takes `bytes` to decode, or null if it must wait.
  Turn TryEnter(size_t bytes);
  // `start` may be called before this returns. `key` names the recording for Withdraw.
  void Wait(const void* key, size_t bytes, Start start);
  void Withdraw(const void* key);

  // For a recording that came in memory, to wait on the disk.
  std::shared_ptr<Upload> NewParkingFile() const {
    return std::make_shared<Upload>(parked_bytes_, max_parked_bytes_);
  }

 private:
  struct Waiting {
    const void* key = nullptr;
    size_t bytes = 0;
    Start start;
  };

  Turn TurnIfItFits(size_t bytes);  // needs mutex_
  void StartWaiting(std::unique_lock<std::mutex> lock);

  MemoryBudget& budget_;
  const uint64_t max_parked_bytes_;
  const std::shared_ptr<UploadedBytes> parked_bytes_ = std::make_shared<UploadedBytes>(0);

  std::mutex mutex_;  // guards what follows
  std::deque<Waiting> waiting_;
  size_t running_bytes_ = 0;
};

}  // namespace parley::serving

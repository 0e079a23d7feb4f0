#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"

namespace parley::synthesis {

// eSpeak NG behind a thread of its own, so that no worker waits for it. Thread-safe.
class Phonemizer {
 public:
  using Phonemes = absl::StatusOr<std::vector<std::string>>;  // of each clause
  using Done = absl::AnyInvocable<void(Phonemes) &&>;

  explicit Phonemizer(std::string espeak_voice);

  // `done` runs on that thread, and must not destroy the phonemizer there. Each stream has at most
  // one job, which bounds the queue.
  void Submit(std::vector<std::string> clauses, Done done);

 private:
  struct Job {
    std::vector<std::string> clauses;
    Done done;
  };

  void Work(const std::stop_token& stop, const std::string& espeak_voice);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Job> jobs_;  // guarded by mutex_
  std::jthread thread_;
};

}  // namespace parley::synthesis

#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "parley/recognizer.h"
#include "speech/whisper/search.h"

namespace parley::speech::whisper {

struct Job {
  std::vector<float> samples;  // at 16 kHz, within ±1, and at most a window
  Instructions instructions;
  WorkClass work_class = WorkClass::kFiles;
  std::shared_ptr<const std::atomic<bool>> cancelled;
  // Called once, on a worker. It must not block.
  absl::AnyInvocable<void(absl::StatusOr<Hearing>) &&> done;
};

// Runs the jobs of all streams of one model. Thread-safe. It lives as long as it has work.
//
// An encoder has rows enough for a worker of its own. The decoder has one row for each job, and is
// bound by reading its weights, so all jobs of a class share its steps.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  // Files wait to be decoded until they are this many, if more are coming.
  static constexpr size_t kGoodBatch = 8;
  // Of the encoded audio of one class.
  static constexpr size_t kMaxEncodedBytes = size_t{1} << 30;

  Scheduler(std::shared_ptr<const Model> model, Executor& executor,
            std::function<void(const BatchReport&)> on_batch);

  const Model& model() const { return *model_; }
  Executor& executor() const { return executor_; }
  // How many jobs of a class can be between the start of the encoder and their end.
  size_t capacity() const { return capacity_; }

  // Each caller bounds its own jobs.
  void Submit(Job job);
  // How many jobs of the class have not started.
  size_t Waiting(WorkClass work_class);
  // Whether there are workers for one more job besides those that someone waits for live.
  bool HasRoom();

 private:
  struct Started {
    Job job;
    EncodedAudio audio;
    std::optional<Search> search;
  };
  struct Lane {
    // Guarded by mutex_.
    std::deque<Job> waiting;
    std::list<Started> encoded;
    size_t started = 0;   // and not ended
    size_t encoding = 0;  // of those
    bool decoding = false;
    // These belong to the decoding task.
    std::unique_ptr<Decoder> decoder;
    std::list<Started> searching;
  };

  // These need mutex_.
  void Dispatch(WorkClass work_class);
  bool ShouldDecode(WorkClass work_class, size_t good_batch) const;
  void StartEncoding(Job job);
  void StartDecoding(WorkClass work_class);

  Steps Encode(nn::Queue& queue, Started& started) const;
  Steps Decode(nn::Queue& queue, WorkClass work_class);
  bool Regroup(WorkClass work_class);
  void End(Job job, absl::StatusOr<Hearing> result);
  Lane& LaneOf(WorkClass work_class) { return lanes_[static_cast<int>(work_class)]; }

  const std::shared_ptr<const Model> model_;
  Executor& executor_;
  const std::function<void(const BatchReport&)> on_batch_;
  const size_t capacity_;

  std::mutex mutex_;
  std::array<Lane, 3> lanes_;  // by WorkClass
};

}  // namespace parley::speech::whisper

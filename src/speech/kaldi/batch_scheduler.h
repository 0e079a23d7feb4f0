#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/executor.h"
#include "speech/kaldi/batch_worker.h"
#include "speech/kaldi/channel.h"

namespace parley::speech {

// Drives the channels of one model: those that have waited longest form a batch, which runs for a
// short slice. It never waits for a batch to fill; batches grow by themselves as workers get busy.
// Thread-safe. It lives as long as it has work.
class BatchScheduler : public std::enable_shared_from_this<BatchScheduler> {
 public:
  // On the CPU, more streams than this gain nothing, and push a batch out of the cache.
  static constexpr size_t kMaxBatch = 8;
  static constexpr int kStepsPerSlice = 3;

  BatchScheduler(std::shared_ptr<const SpeechModel> model, Executor& executor,
                 std::function<void(const BatchReport&)> on_batch);

  const SpeechModel& model() const { return *model_; }

  // Becomes the channel's driver.
  void Drive(std::shared_ptr<Channel> channel);

 private:
  using Channels = std::vector<std::shared_ptr<Channel>>;
  struct Lane {
    std::deque<std::shared_ptr<Channel>> ready;
    size_t posted = 0;  // slices that have not begun
  };

  void PostSlices(WorkClass work_class);  // needs mutex_
  Channels TakeBatch(WorkClass work_class, std::unique_ptr<BatchWorker>& worker);
  void RunSlice(WorkClass work_class);
  void Step(const Channels& batch, std::unique_ptr<BatchWorker>& worker);
  bool NeedsStep(const std::shared_ptr<Channel>& driven);

  std::shared_ptr<const SpeechModel> model_;
  Executor& executor_;
  std::function<void(const BatchReport&)> on_batch_;

  std::mutex mutex_;           // guards the rest
  std::array<Lane, 3> lanes_;  // by WorkClass
  std::vector<std::unique_ptr<BatchWorker>> idle_workers_;
};

}  // namespace parley::speech

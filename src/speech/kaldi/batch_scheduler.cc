#include "speech/kaldi/batch_scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace parley::speech {

BatchScheduler::BatchScheduler(std::shared_ptr<const SpeechModel> model, Executor& executor,
                               std::function<void(const BatchReport&)> on_batch)
    : model_(std::move(model)), executor_(executor), on_batch_(std::move(on_batch)) {}

void BatchScheduler::Drive(std::shared_ptr<Channel> channel) {
  const WorkClass work_class = channel->work_class();
  const std::scoped_lock lock(mutex_);
  lanes_[static_cast<size_t>(work_class)].ready.push_back(std::move(channel));
  PostSlices(work_class);
}

void BatchScheduler::PostSlices(WorkClass work_class) {
  Lane& lane = lanes_[static_cast<size_t>(work_class)];
  for (; lane.posted < std::min<size_t>(lane.ready.size(), executor_.concurrency());
       ++lane.posted) {
    executor_.Post(work_class,
                   [self = shared_from_this(), work_class] { self->RunSlice(work_class); });
  }
}

BatchScheduler::Channels BatchScheduler::TakeBatch(WorkClass work_class,
                                                   std::unique_ptr<BatchWorker>& worker) {
  const std::scoped_lock lock(mutex_);
  Lane& lane = lanes_[static_cast<size_t>(work_class)];
  // An even share, so that idle workers get some too.
  const size_t share = (lane.ready.size() + lane.posted - 1) / lane.posted;
  const size_t most = model_->device_search ? model_->device_search->max_batch() : kMaxBatch;
  const auto end = lane.ready.begin() + static_cast<ptrdiff_t>(std::min(share, most));
  Channels batch(std::make_move_iterator(lane.ready.begin()), std::make_move_iterator(end));
  lane.ready.erase(lane.ready.begin(), end);
  --lane.posted;
  PostSlices(work_class);
  if (!idle_workers_.empty()) {
    worker = std::move(idle_workers_.back());
    idle_workers_.pop_back();
  }
  return batch;
}

void BatchScheduler::RunSlice(WorkClass work_class) {
  std::unique_ptr<BatchWorker> worker;
  Channels batch = TakeBatch(work_class, worker);
  for (int step = 0;; ++step) {
    std::erase_if(batch, [this](const auto& channel) { return !NeedsStep(channel); });
    if (batch.empty() || step == kStepsPerSlice) break;
    Step(batch, worker);
  }
  const std::scoped_lock lock(mutex_);
  if (worker != nullptr) idle_workers_.push_back(std::move(worker));
  // A channel may have taken up a chunk of another class.
  for (std::shared_ptr<Channel>& channel : batch) {
    const WorkClass next = channel->work_class();
    lanes_[static_cast<size_t>(next)].ready.push_back(std::move(channel));
  }
  for (size_t lane = 0; lane < lanes_.size(); ++lane) PostSlices(static_cast<WorkClass>(lane));
}

void BatchScheduler::Step(const Channels& batch, std::unique_ptr<BatchWorker>& worker) {
  try {
    if (worker == nullptr) worker = std::make_unique<BatchWorker>(*model_);
    std::array<StreamPipeline*, std::max(kMaxBatch, DeviceSearch::kMaxBatch)> streams{};
    for (size_t i = 0; i < batch.size(); ++i) streams[i] = &batch[i]->pipeline();
    const BatchReport report = worker->Step(std::span(streams).first(batch.size()));
    if (on_batch_) on_batch_(report);
  } catch (const std::exception& error) {
    // Input is checked before it gets here, so memory has run out or a GPU has failed, and the step
    // is half done.
    worker.reset();
    for (const std::shared_ptr<Channel>& channel : batch) channel->Fail(ChunkQueue::Failure(error));
  }
}

// If not, the channel is idle, or has gone to a task of its own, where its lattice holds up no
// batch.
bool BatchScheduler::NeedsStep(const std::shared_ptr<Channel>& driven) {
  const StreamPipeline::Need need = driven->Advance();
  if (need != StreamPipeline::Need::kLattice) return need == StreamPipeline::Need::kStep;
  executor_.Post(driven->work_class(), [self = shared_from_this(), held = driven]() mutable {
    // A local, so that it goes before the model that it borrows.
    const std::shared_ptr<Channel> channel = std::move(held);
    absl::Status finished;
    try {
      finished = channel->pipeline().FinishLattice();
    } catch (const std::exception& error) {
      finished = ChunkQueue::Failure(error);
    }
    if (!finished.ok()) channel->Fail(finished);
    if (self->NeedsStep(channel)) self->Drive(channel);
  });
  return false;
}

}  // namespace parley::speech

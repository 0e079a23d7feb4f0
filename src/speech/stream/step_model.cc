#include "speech/stream/step_model.h"

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <mutex>
#include <utility>

#include "base/status_macros.h"
#include "speech/stream/driver.h"

namespace parley::speech {
namespace {

// Audio is resampled only as steps need it, so that a long chunk is not copied whole.
constexpr size_t kSamplesPerRead = 2048;

class StepStream;

// Runs the streams of one model: those that have waited longest form a batch, which runs for a
// short slice. It never waits for a batch to fill; batches grow by themselves as workers get busy.
// Thread-safe.
class BatchScheduler : public std::enable_shared_from_this<BatchScheduler> {
 public:
  BatchScheduler(std::unique_ptr<StepModel> model, Executor& executor,
                 std::function<void(const BatchReport&)> on_batch)
      : model_(std::move(model)), executor_(executor), on_batch_(std::move(on_batch)) {}

  StepModel& model() const { return *model_; }
  Executor& executor() const { return executor_; }

  // Becomes the stream's owner.
  void Enqueue(std::shared_ptr<StepStream> stream);

 private:
  using Batch = std::vector<std::shared_ptr<StepStream>>;
  struct Queue {
    std::deque<std::shared_ptr<StepStream>> ready;
    size_t posted = 0;  // slices that have not begun
  };

  Queue& QueueOf(WorkClass work_class) { return queues_[static_cast<size_t>(work_class)]; }
  void PostSlices(WorkClass work_class);  // needs mutex_
  Batch TakeBatch(WorkClass work_class, std::unique_ptr<StepWorker>& worker);
  void RunSlice(WorkClass work_class);
  void Step(const Batch& batch, std::unique_ptr<StepWorker>& worker);

  const std::unique_ptr<StepModel> model_;
  Executor& executor_;
  const std::function<void(const BatchReport&)> on_batch_;

  std::mutex mutex_;  // guards the rest
  std::array<Queue, 3> queues_;
  std::vector<std::unique_ptr<StepWorker>> idle_workers_;
};

class StepStream final : public StreamDriver {
 public:
  StepStream(std::shared_ptr<BatchScheduler> scheduler, std::unique_ptr<StepState> state,
             AudioFeed feed, WorkClass work_class)
      : StreamDriver(work_class, scheduler->model().info().why_no_lattices),
        scheduler_(std::move(scheduler)),
        state_(std::move(state)),
        feed_(std::move(feed)) {}

  StepState* state() { return state_.get(); }

  // False if the caller no longer owns the stream: it is idle, or a task finishes its utterance.
  bool RunUntilStep() {
    if (!Run()) return false;
    if (need_ == StepState::Need::kStep) return true;
    scheduler_->executor().Post(work_class(), [self = Share(this)] { self->Finish(); });
    return false;
  }

 private:
  void Finish() {
    try {
      if (const absl::Status status = state_->Finish(feed_); !status.ok()) Fail(status);
    } catch (const std::exception& error) {
      Fail(RecognitionFailure(error));
    }
    if (RunUntilStep()) Schedule();
  }

  void Schedule() override { scheduler_->Enqueue(Share(this)); }
  void Begin(AudioChunk chunk, float peak) override { feed_.Begin(std::move(chunk), peak); }

  absl::StatusOr<Progress> Process(std::vector<Transcript>& results) override {
    while ((need_ = state_->Next()) == StepState::Need::kAudio && feed_.has_more()) {
      const std::span<const float> samples = feed_.Read(kSamplesPerRead);
      state_->Accept(samples, feed_.flushed());
    }
    if (need_ != StepState::Need::kAudio) return Progress::kNeedsWork;
    results = state_->TakeResults(feed_);
    feed_.End(results);
    return Progress::kDone;
  }

  void Release() override {
    state_.reset();
    feed_.End({});
  }

  const std::shared_ptr<BatchScheduler> scheduler_;  // first, since state_ borrows its model
  std::unique_ptr<StepState> state_;
  AudioFeed feed_;
  StepState::Need need_ = StepState::Need::kAudio;
};

void BatchScheduler::Enqueue(std::shared_ptr<StepStream> stream) {
  const WorkClass work_class = stream->work_class();
  const std::scoped_lock lock(mutex_);
  QueueOf(work_class).ready.push_back(std::move(stream));
  PostSlices(work_class);
}

void BatchScheduler::PostSlices(WorkClass work_class) {
  Queue& queue = QueueOf(work_class);
  for (; queue.posted < std::min<size_t>(queue.ready.size(), executor_.concurrency());
       ++queue.posted) {
    executor_.Post(work_class,
                   [self = shared_from_this(), work_class] { self->RunSlice(work_class); });
  }
}

BatchScheduler::Batch BatchScheduler::TakeBatch(WorkClass work_class,
                                                std::unique_ptr<StepWorker>& worker) {
  const std::scoped_lock lock(mutex_);
  Queue& queue = QueueOf(work_class);
  // An even share, so that idle workers get some too.
  const size_t share = (queue.ready.size() + queue.posted - 1) / queue.posted;
  const auto end =
      queue.ready.begin() + static_cast<ptrdiff_t>(std::min(share, model_->max_batch()));
  Batch batch(std::make_move_iterator(queue.ready.begin()), std::make_move_iterator(end));
  queue.ready.erase(queue.ready.begin(), end);
  --queue.posted;
  PostSlices(work_class);
  if (!idle_workers_.empty()) {
    worker = std::move(idle_workers_.back());
    idle_workers_.pop_back();
  }
  return batch;
}

void BatchScheduler::RunSlice(WorkClass work_class) {
  std::unique_ptr<StepWorker> worker;
  Batch batch = TakeBatch(work_class, worker);
  for (int step = 0;; ++step) {
    std::erase_if(batch, [](const auto& stream) { return !stream->RunUntilStep(); });
    if (batch.empty() || step == model_->steps_per_slice()) break;
    Step(batch, worker);
  }
  const std::scoped_lock lock(mutex_);
  if (worker != nullptr) idle_workers_.push_back(std::move(worker));
  // A stream may have got a chunk of another class.
  for (std::shared_ptr<StepStream>& stream : batch) {
    const WorkClass next = stream->work_class();
    QueueOf(next).ready.push_back(std::move(stream));
  }
  for (size_t i = 0; i < queues_.size(); ++i) PostSlices(static_cast<WorkClass>(i));
}

void BatchScheduler::Step(const Batch& batch, std::unique_ptr<StepWorker>& worker) try {
  if (worker == nullptr) worker = model_->NewWorker();
  std::vector<StepState*> states(batch.size());
  std::ranges::transform(batch, states.begin(), &StepStream::state);
  const BatchReport report = worker->Step(states);
  if (on_batch_) on_batch_(report);
} catch (const std::exception& error) {
  // Input is checked before it gets here, so memory has run out or a GPU has failed, and the step
  // is half done.
  worker.reset();
  for (const std::shared_ptr<StepStream>& stream : batch) stream->Fail(RecognitionFailure(error));
}

}  // namespace

std::unique_ptr<Recognizer> MakeStepRecognizer(std::unique_ptr<StepModel> model, Executor& executor,
                                               std::function<void(const BatchReport&)> on_batch) {
  const auto scheduler =
      std::make_shared<BatchScheduler>(std::move(model), executor, std::move(on_batch));
  const auto open = [scheduler](const StreamOptions& options) -> OpenedStream {
    StepModel& shared = scheduler->model();
    PARLEY_ASSIGN_OR_RETURN(auto state, shared.NewState(options));
    PARLEY_ASSIGN_OR_RETURN(auto feed,
                            AudioFeed::Create(options.sample_rate, shared.info().sample_rate));
    return MakeStream(std::make_shared<StepStream>(scheduler, std::move(state), std::move(feed),
                                                   options.work_class));
  };
  return MakeRecognizer(scheduler->model().info(), open);
}

}  // namespace parley::speech

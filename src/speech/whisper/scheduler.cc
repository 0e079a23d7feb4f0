#include "speech/whisper/scheduler.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace parley::speech::whisper {
namespace {

using SteadyClock = std::chrono::steady_clock;

// The same steps, with the time that they take added to `total`.
Steps Timed(Steps steps, std::chrono::nanoseconds& total) {
  while (true) {
    const SteadyClock::time_point start = SteadyClock::now();
    const bool more = steps.Advance();
    total += SteadyClock::now() - start;
    if (!more) co_return;
    co_yield kPause;
  }
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<const Model> model, Executor& executor,
                     std::function<void(const BatchReport&)> on_batch)
    : model_(std::move(model)),
      executor_(executor),
      on_batch_(std::move(on_batch)),
      capacity_(std::clamp<size_t>(kMaxEncodedBytes / model_->encoded_bytes(), 1,
                                   kGoodBatch + 2 * executor.concurrency())) {
  // A GPU's memory is taken at once, so the load should be what finds too little.
  if (model_->device.gpu() == nullptr) return;
  for (const WorkClass work_class : {WorkClass::kLiveAudio, WorkClass::kFiles}) {
    LaneOf(work_class).decoder = std::make_unique<Decoder>(*model_);
  }
}

void Scheduler::Submit(Job job) {
  const WorkClass work_class = job.work_class;
  const std::scoped_lock lock(mutex_);
  LaneOf(work_class).waiting.push_back(std::move(job));
  Dispatch(work_class);
}

size_t Scheduler::Waiting(WorkClass work_class) {
  const std::scoped_lock lock(mutex_);
  return LaneOf(work_class).waiting.size();
}

bool Scheduler::HasRoom() {
  const std::scoped_lock lock(mutex_);
  size_t jobs = 0;
  for (const WorkClass urgent : {WorkClass::kLiveAudio, WorkClass::kInteractive}) {
    jobs += LaneOf(urgent).waiting.size() + LaneOf(urgent).started;
  }
  return std::cmp_less(jobs, executor_.concurrency());
}

bool Scheduler::ShouldDecode(WorkClass work_class, size_t good_batch) const {
  const Lane& lane = lanes_[static_cast<int>(work_class)];
  const size_t ready = lane.started - lane.encoding;
  const bool more_can_come = !lane.waiting.empty() && lane.started < capacity_;
  return ready >= (work_class == WorkClass::kFiles && more_can_come ? good_batch : 1);
}

// A class starts no more tasks than there are workers, so that each keeps its worker's cache.
void Scheduler::Dispatch(WorkClass work_class) {
  Lane& lane = LaneOf(work_class);
  const auto has_worker = [&] {
    return std::cmp_less(lane.encoding + (lane.decoding ? 1 : 0), executor_.concurrency());
  };
  if (!lane.decoding && has_worker() && ShouldDecode(work_class, kGoodBatch)) {
    StartDecoding(work_class);
  }
  while (!lane.waiting.empty() && lane.started < capacity_ && has_worker()) {
    ++lane.started;
    ++lane.encoding;
    StartEncoding(std::move(lane.waiting.front()));
    lane.waiting.pop_front();
  }
}

void Scheduler::StartEncoding(Job job) {
  std::list<Started> own;
  Started& started = own.emplace_back(std::move(job));
  const WorkClass work_class = started.job.work_class;
  auto done = [self = shared_from_this(), own = std::move(own),
               work_class](absl::Status status) mutable {
    Lane& lane = self->LaneOf(work_class);
    std::unique_lock lock(self->mutex_);
    --lane.encoding;
    if (status.ok()) {
      lane.encoded.splice(lane.encoded.end(), own);
    } else {
      --lane.started;
    }
    self->Dispatch(work_class);
    lock.unlock();
    if (!status.ok()) std::move(own.front().job.done)(status);
  };
  RunSteps(executor_, model_->device,
           transformer::StepsTask{
               work_class, [this, &started](nn::Queue& queue) { return Encode(queue, started); },
               started.job.cancelled, std::move(done)});
}

Steps Scheduler::Encode(nn::Queue& queue, Started& started) const {
  const std::vector<float> samples = std::move(started.job.samples);
  std::vector<float> features(size_t{1} * model_->window_frames() * model_->encoder.shape().bins);
  BatchReport report{.streams = 1};
  for (Steps steps = Timed(model_->log_mel.Run(queue, samples, features), report.features);
       steps.Advance();) {
    co_yield kPause;
  }
  for (Steps steps = Timed(model_->Encode(queue, features, started.audio), report.network);
       steps.Advance();) {
    co_yield kPause;
  }
  started.search.emplace(*model_, started.job.instructions, std::move(started.audio),
                         static_cast<double>(samples.size()) / transformer::LogMel::kSampleRate);
  if (on_batch_) on_batch_(report);
}

void Scheduler::StartDecoding(WorkClass work_class) {
  LaneOf(work_class).decoding = true;
  auto done = [self = shared_from_this(), work_class](const absl::Status& status) {
    Lane& lane = self->LaneOf(work_class);
    if (!status.ok()) {  // The decoder may be amid a batch, so it starts afresh.
      for (Started& started : std::exchange(lane.searching, {})) {
        self->End(std::move(started.job), status);
      }
      lane.decoder.reset();
    }
    const std::scoped_lock lock(self->mutex_);
    lane.decoding = false;
    self->Dispatch(work_class);
  };
  RunSteps(
      executor_, model_->device,
      transformer::StepsTask{
          work_class, [this, work_class](nn::Queue& queue) { return Decode(queue, work_class); },
          nullptr, std::move(done)});
}

// Takes in the jobs that fit. False if the decoder should rest.
bool Scheduler::Regroup(WorkClass work_class) {
  Lane& lane = LaneOf(work_class);
  lane.searching.remove_if([&](Started& started) {
    if (!*started.job.cancelled) return false;
    End(std::move(started.job), absl::CancelledError("the stream was cancelled"));
    return true;
  });
  int sequences = 0;
  for (const Started& started : lane.searching) sequences += started.search->width();
  const std::scoped_lock lock(mutex_);
  while (!lane.encoded.empty() &&
         (sequences += lane.encoded.front().search->width()) <= Decoder::kMaxSequences) {
    lane.searching.splice(lane.searching.end(), lane.encoded, lane.encoded.begin());
  }
  return ShouldDecode(work_class, kGoodBatch / 2);
}

Steps Scheduler::Decode(nn::Queue& queue, WorkClass work_class) {
  Lane& lane = LaneOf(work_class);
  while (Regroup(work_class)) {
    if (lane.decoder == nullptr) lane.decoder = std::make_unique<Decoder>(*model_);
    BatchReport report{.streams = static_cast<int>(lane.searching.size())};
    for (Started& started : lane.searching) started.search->Plan(*lane.decoder);
    for (Steps steps = Timed(lane.decoder->Run(queue), report.search); steps.Advance();) {
      co_yield kPause;
    }
    if (on_batch_) on_batch_(report);
    for (auto next = lane.searching.begin(); next != lane.searching.end();) {
      const auto started = next++;
      if (!started->search->Advance(*lane.decoder, queue)) continue;
      End(std::move(started->job), started->search->TakeResult());
      lane.searching.erase(started);
      co_yield kPause;
    }
  }
}

void Scheduler::End(Job job, absl::StatusOr<Hearing> result) {
  {
    const std::scoped_lock lock(mutex_);
    --LaneOf(job.work_class).started;
    Dispatch(job.work_class);
  }
  std::move(job.done)(std::move(result));
}

}  // namespace parley::speech::whisper

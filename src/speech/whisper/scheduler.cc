#include "speech/whisper/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/memory_budget.h"

namespace parley::speech::whisper {
namespace {

// The encoder is trained on whole windows, but the language and a draft's words show in less.
constexpr double kMinWindowSeconds = 3;
constexpr double kSilenceSeconds = 1;
constexpr double kMaxGlanceSeconds = 8;

int TicksFor(const SpanRequest& request, double seconds, int window_ticks) {
  if (!request.glance && !request.draft) return window_ticks;
  seconds = std::max(seconds + kSilenceSeconds, kMinWindowSeconds);
  if (request.glance) seconds = std::min(seconds, kMaxGlanceSeconds);
  return std::min(window_ticks, static_cast<int>(seconds / kTickSeconds));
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
    QueueOf(work_class).decoder = std::make_unique<TextDecoder>(*model_);
  }
}

void Scheduler::Submit(WindowRequest request) {
  const WorkClass work_class = request.work_class;
  const std::scoped_lock lock(mutex_);
  QueueOf(work_class).waiting.push_back(std::move(request));
  Dispatch(work_class);
}

bool Scheduler::HasBacklog(WorkClass work_class) {
  const std::scoped_lock lock(mutex_);
  return QueueOf(work_class).waiting.size() >= kBacklog;
}

bool Scheduler::HasRoomForDraft() {
  const std::scoped_lock lock(mutex_);
  size_t requests = 0;
  for (const WorkClass urgent : {WorkClass::kLiveAudio, WorkClass::kInteractive}) {
    requests += QueueOf(urgent).waiting.size() + QueueOf(urgent).active;
  }
  return std::cmp_less(requests, executor_.concurrency());
}

bool Scheduler::ShouldDecode(WorkClass work_class, size_t good_batch) const {
  const ClassQueue& work = classes_[static_cast<int>(work_class)];
  const size_t ready = work.active - work.encoding;
  const bool more_can_come = !work.waiting.empty() && work.active < work.capacity;
  return ready >= (work_class == WorkClass::kFiles && more_can_come ? good_batch : 1);
}

// A class starts no more tasks than there are workers, so that each keeps its worker's cache.
void Scheduler::Dispatch(WorkClass work_class) {
  ClassQueue& work = QueueOf(work_class);
  const size_t room = model_->device.gpu() == nullptr
                          ? MemoryBudget::Shared().Room() / (2 * model_->encoded_bytes())
                          : capacity_;
  work.capacity = std::clamp<size_t>(work.active - work.encoding + room, 1, capacity_);
  const auto has_worker = [&] {
    return std::cmp_less(work.encoding + (work.decoding ? 1 : 0), executor_.concurrency());
  };
  if (!work.decoding && has_worker() && ShouldDecode(work_class, kGoodBatch)) {
    StartDecoding(work_class);
  }
  while (!work.waiting.empty() && work.active < work.capacity && has_worker()) {
    ++work.active;
    ++work.encoding;
    StartEncoding(std::move(work.waiting.front()));
    work.waiting.pop_front();
  }
}

void Scheduler::StartEncoding(WindowRequest request) {
  std::list<Window> own;
  Window& window = own.emplace_back(std::move(request));
  const WorkClass work_class = window.request.work_class;
  auto done = [self = shared_from_this(), own = std::move(own),
               work_class](absl::Status status) mutable {
    ClassQueue& work = self->QueueOf(work_class);
    std::unique_lock lock(self->mutex_);
    --work.encoding;
    if (status.ok()) {
      work.encoded.splice(work.encoded.end(), own);
    } else {
      --work.active;
    }
    self->Dispatch(work_class);
    lock.unlock();
    if (!status.ok()) std::move(own.front().request.done)(status);
  };
  RunSteps(executor_, model_->device,
           transformer::StepsTask{
               work_class, [this, &window](nn::Queue& queue) { return Encode(queue, window); },
               window.request.cancelled, std::move(done)});
}

Steps Scheduler::Encode(nn::Queue& queue, Window& window) const {
  const std::vector<float> samples = std::move(window.request.samples);
  std::vector<float> features(size_t{1} * model_->window_frames() * model_->encoder.shape().bins);
  const double seconds = static_cast<double>(samples.size()) / transformer::LogMel::kSampleRate;
  const int ticks = TicksFor(window.request, seconds, model_->window_ticks());
  EncodedAudio audio;
  BatchReport report{.streams = 1};
  for (Steps steps = Timed(model_->log_mel.Run(queue, samples, features), report.features);
       steps.Advance();) {
    co_yield kPause;
  }
  for (Steps steps = Timed(model_->Encode(queue, features, ticks, audio), report.network);
       steps.Advance();) {
    co_yield kPause;
  }
  window.search.emplace(*model_, window.request.options, std::move(audio), seconds,
                        std::move(window.request.speech));
  if (on_batch_) on_batch_(report);
}

void Scheduler::StartDecoding(WorkClass work_class) {
  QueueOf(work_class).decoding = true;
  auto done = [self = shared_from_this(), work_class](const absl::Status& status) {
    ClassQueue& work = self->QueueOf(work_class);
    if (!status.ok()) {  // The decoder may be amid a batch, so it starts afresh.
      for (Window& window : std::exchange(work.searching, {})) {
        self->End(std::move(window.request), status);
      }
      work.decoder.reset();
    }
    const std::scoped_lock lock(self->mutex_);
    work.decoding = false;
    self->Dispatch(work_class);
  };
  RunSteps(
      executor_, model_->device,
      transformer::StepsTask{
          work_class, [this, work_class](nn::Queue& queue) { return Decode(queue, work_class); },
          nullptr, std::move(done)});
}

// Drops cancelled windows, and adds encoded ones that fit. False if the decoder should stop for
// now.
bool Scheduler::RefillBatch(WorkClass work_class) {
  ClassQueue& work = QueueOf(work_class);
  work.searching.remove_if([&](Window& window) {
    if (!*window.request.cancelled) return false;
    End(std::move(window.request), absl::CancelledError("the stream was cancelled"));
    return true;
  });
  int sequences = 0;
  for (const Window& window : work.searching) sequences += window.search->width();
  const std::scoped_lock lock(mutex_);
  while (!work.encoded.empty() &&
         (sequences += work.encoded.front().search->width()) <= TextDecoder::kMaxSequences) {
    work.searching.splice(work.searching.end(), work.encoded, work.encoded.begin());
  }
  return ShouldDecode(work_class, kGoodBatch / 2);
}

Steps Scheduler::Decode(nn::Queue& queue, WorkClass work_class) {
  ClassQueue& work = QueueOf(work_class);
  while (RefillBatch(work_class)) {
    if (work.decoder == nullptr) work.decoder = std::make_unique<TextDecoder>(*model_);
    BatchReport report{.streams = static_cast<int>(work.searching.size())};
    for (Window& window : work.searching) window.search->Plan(*work.decoder);
    for (Steps steps = Timed(work.decoder->Run(queue), report.search); steps.Advance();) {
      co_yield kPause;
    }
    if (on_batch_) on_batch_(report);
    for (auto next = work.searching.begin(); next != work.searching.end();) {
      const auto window = next++;
      if (!window->search->Advance(*work.decoder, queue)) continue;
      End(std::move(window->request), ToSpanHypothesis(window->search->result(), model_->tokens));
      work.searching.erase(window);
      co_yield kPause;
    }
  }
}

void Scheduler::End(WindowRequest request, absl::StatusOr<SpanHypothesis> result) {
  {
    const std::scoped_lock lock(mutex_);
    --QueueOf(request.work_class).active;
    Dispatch(request.work_class);
  }
  std::move(request.done)(std::move(result));
}

}  // namespace parley::speech::whisper

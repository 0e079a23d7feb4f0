#include "speech/kaldi/batch_worker.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace parley::speech {

BatchWorker::BatchWorker(const SpeechModel& model)
    : model_(model), runner_(model.acoustic.network->NewRunner()) {
  if (model.features.ivectors) ivector_worker_.emplace(*model.features.ivectors);
  if (model.device_search != nullptr) {
    device_search_.emplace(model.device_search->graph(), model.spec.search, model.spec.queues);
  }
}

BatchReport BatchWorker::Step(std::span<StreamPipeline* const> streams) {
  auto lap = [start = std::chrono::steady_clock::now()]() mutable {
    const auto now = std::chrono::steady_clock::now();
    return now - std::exchange(start, now);
  };
  BatchReport report{.streams = static_cast<int>(streams.size())};
  ComputeFeatures(streams);
  report.features = lap();
  UpdateIvectors(streams);
  report.ivectors = lap();
  RunNetwork(streams);
  report.network = lap();
  report.narrowed_frames = Search(streams);
  report.search = lap();
  return report;
}

void BatchWorker::ComputeFeatures(std::span<StreamPipeline* const> streams) {
  frame_jobs_.clear();
  for (StreamPipeline* stream : streams) stream->acoustics().TakeFrames(frame_jobs_);
  if (model_.features.spectrum) model_.features.spectrum->Compute(frame_jobs_, spectrum_scratch_);
  for (StreamPipeline* stream : streams) stream->acoustics().PrepareInput();
}

void BatchWorker::UpdateIvectors(std::span<StreamPipeline* const> streams) {
  if (!ivector_worker_) return;
  ivector_streams_.clear();
  for (StreamPipeline* stream : streams) ivector_streams_.push_back(stream->acoustics().ivectors());
  ivector_worker_->Align(ivector_streams_);
  for (size_t i = 0; i < streams.size(); ++i) {
    streams[i]->WeighFrames(frame_weights_);
    ivector_worker_->Update(*ivector_streams_[i], frame_weights_);
  }
}

void BatchWorker::RunNetwork(std::span<StreamPipeline* const> streams) {
  const size_t size =
      static_cast<size_t>(model_.shape().step_outputs()) * model_.shape().output_dim;
  device_jobs_.resize(std::ranges::count_if(streams, &StreamPipeline::searches_on_device));
  scores_.resize(std::max(scores_.size(), (streams.size() - device_jobs_.size()) * size));
  steps_.clear();
  size_t on_device = 0;
  for (StreamPipeline* stream : streams) {
    if (stream->searches_on_device()) {
      steps_.push_back(stream->acoustics().Step({}));
      steps_.back().device_scores = &device_jobs_[on_device++].scores;
    } else {
      const size_t first = (steps_.size() - on_device) * size;
      steps_.push_back(stream->acoustics().Step(std::span(scores_).subspan(first, size)));
    }
  }
  runner_->Run(steps_);
}

int64_t BatchWorker::Search(std::span<StreamPipeline* const> streams) {
  const int width = model_.shape().output_dim;
  auto job = device_jobs_.begin();
  for (size_t i = 0; i < streams.size(); ++i) {
    Decoder& decoder = streams[i]->BeginSearch(search_scratch_);
    const int frames = streams[i]->acoustics().StepOutputs();
    if (streams[i]->searches_on_device()) {
      job->decoder = &decoder;
      job++->scores.rows = frames;
    } else {
      const auto scores = steps_[i].scores.first(size_t{1} * frames * width);
      streams[i]->EndSearch(decoder.Advance(scores, width, search_scratch_));
    }
  }
  if (device_jobs_.empty()) return 0;
  const int64_t narrowed = device_search_->Run(device_jobs_, search_scratch_);
  job = device_jobs_.begin();
  for (StreamPipeline* stream : streams) {
    if (stream->searches_on_device()) stream->EndSearch(job++->alive);
  }
  return narrowed;
}

}  // namespace parley::speech

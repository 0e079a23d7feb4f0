#include "speech/batch_worker.h"

#include <chrono>
#include <utility>

namespace parley::speech {

BatchWorker::BatchWorker(const SpeechModel& model)
    : model_(model), runner_(model.acoustic.network->NewRunner()) {
  if (model.features.ivectors) ivector_worker_.emplace(*model.features.ivectors);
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
  for (size_t i = 0; i < streams.size(); ++i) streams[i]->Search(steps_[i].scores, search_scratch_);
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
  if (scores_.size() < streams.size() * size) scores_.resize(streams.size() * size);
  steps_.clear();
  for (StreamPipeline* stream : streams) {
    steps_.push_back(
        stream->acoustics().Step(std::span(scores_).subspan(steps_.size() * size, size)));
  }
  runner_->Run(steps_);
}

}  // namespace parley::speech

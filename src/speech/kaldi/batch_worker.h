#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "parley/recognizer.h"
#include "speech/kaldi/speech_model.h"
#include "speech/kaldi/stream_pipeline.h"

namespace parley::speech {

// Advances a batch of streams by one step. Holds one thread's scratch memory, and borrows the
// model.
class BatchWorker {
 public:
  explicit BatchWorker(const SpeechModel& model);

  BatchReport Step(std::span<StreamPipeline* const> streams);

 private:
  void ComputeFeatures(std::span<StreamPipeline* const> streams);
  void UpdateIvectors(std::span<StreamPipeline* const> streams);
  void RunNetwork(std::span<StreamPipeline* const> streams);
  // Returns BatchReport::narrowed_frames.
  int64_t Search(std::span<StreamPipeline* const> streams);

  const SpeechModel& model_;
  std::vector<FrameJob> frame_jobs_;
  std::vector<float> spectrum_scratch_;
  std::optional<IvectorWorker> ivector_worker_;
  std::vector<IvectorStream*> ivector_streams_;
  std::vector<float> frame_weights_;
  std::unique_ptr<NetworkRunner> runner_;
  std::vector<NetworkStep> steps_;
  std::vector<float> scores_;
  SearchScratch search_scratch_;
  std::optional<BatchSearch> device_search_;
  std::vector<BatchSearch::Job> device_jobs_;
};

}  // namespace parley::speech

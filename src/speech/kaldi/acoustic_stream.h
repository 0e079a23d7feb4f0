#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "speech/kaldi/features/feature_model.h"
#include "speech/kaldi/features/ivector.h"
#include "speech/kaldi/network/acoustic_network.h"

namespace parley::speech {

// Turns one stream's samples into the network's input, in steps on a fixed grid of frames. A run
// is the audio up to a flush. It borrows the models.
class AcousticStream {
 public:
  AcousticStream(const FeatureModel& features, const AcousticNetwork& network);

  void Accept(std::span<const float> samples) { source_->Accept(samples); }
  // Appends a short pause, and lets the remaining steps run without their right context.
  void Flush();
  // Starts a new run. The i-vector and CMVN statistics stay.
  void Restart();

  bool flushed() const { return flushed_; }
  bool StepReady() const;

  // A step is these two calls, with Spectrum::Compute between them.
  void TakeFrames(std::vector<PendingFrame>& pending);
  void PrepareInput();

  NetworkStep Step(std::span<float> scores) const;
  // How many of this step's rows of scores lie within the audio.
  int StepOutputs() const;

  IvectorStream* ivectors() { return ivectors_ ? &*ivectors_ : nullptr; }
  // The i-vector stream's number for the feature frame of this run's `output`th row of scores.
  int64_t IvectorFrame(int64_t output) const { return run_start_ + output * shape_.subsampling; }

 private:
  int64_t StepEnd(int64_t step) const { return shape_.first_end + step * shape_.step_frames; }
  int64_t TotalOutputs() const;

  const FeatureModel& features_;
  const AcousticNetwork& network_;
  const NetworkShape& shape_;
  std::optional<Cmvn> cmvn_;
  std::optional<IvectorStream> ivectors_;

  std::unique_ptr<FeatureSource> source_;
  std::unique_ptr<NetworkState> state_;
  int64_t run_start_ = 0;
  int64_t steps_ = 0;  // begun in this run
  int64_t taken_ = 0;  // frames
  bool flushed_ = false;
  std::vector<float> rows_;  // the frames that this step took
  std::vector<float> input_;
};

}  // namespace parley::speech

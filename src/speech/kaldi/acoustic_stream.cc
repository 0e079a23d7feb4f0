#include "speech/kaldi/acoustic_stream.h"

#include <algorithm>
#include <utility>

namespace parley::speech {
namespace {

constexpr double kClosingPauseSeconds = 0.2;

}  // namespace

AcousticStream::AcousticStream(const FeatureModel& features, const AcousticNetwork& network)
    : features_(features), network_(network), shape_(network.shape()) {
  if (features.cmvn) cmvn_.emplace(*features.cmvn);
  if (features.ivectors) ivectors_.emplace(*features.ivectors);
  Restart();
}

void AcousticStream::Restart() {
  source_ = features_.new_source();
  state_ = network_.NewState();
  run_start_ += taken_;
  steps_ = taken_ = 0;
  flushed_ = false;
}

void AcousticStream::Flush() {
  // A clip that is cut at its last phoneme needs a pause for the word to reach its end in the
  // graph.
  if (source_->FramesReady() > 0) {
    const auto count = static_cast<size_t>(kClosingPauseSeconds * features_.sample_rate);
    source_->Accept(std::vector<float>(count));
  }
  source_->Finish();
  flushed_ = true;
}

int64_t AcousticStream::TotalOutputs() const {
  return (source_->FramesReady() + shape_.subsampling - 1) / shape_.subsampling;
}

bool AcousticStream::StepReady() const {
  return flushed_ ? steps_ * shape_.step_outputs() < TotalOutputs()
                  : source_->FramesReady() >= std::max<int64_t>(1, StepEnd(steps_));
}

void AcousticStream::TakeFrames(std::vector<PendingFrame>& pending) {
  const int64_t end = std::clamp<int64_t>(StepEnd(steps_++), 1, source_->FramesReady());
  rows_.resize((end - std::exchange(taken_, end)) * features_.dim);
  source_->Take(rows_, pending);
}

void AcousticStream::PrepareInput() {
  const int64_t dim = features_.dim;
  if (ivectors_) ivectors_->Append(rows_, features_.dim);
  for (size_t row = 0; cmvn_ && row < rows_.size(); row += dim) {
    cmvn_->Normalize(std::span(rows_).subspan(row, dim));
  }
  // Frames outside the audio repeat the nearest one inside.
  if (rows_.empty()) rows_.assign(input_.end() - dim, input_.end());
  const int64_t first_row = taken_ - std::ssize(rows_) / dim;
  input_.clear();
  const int64_t begin = steps_ == 1 ? shape_.first_begin : StepEnd(steps_ - 2);
  for (int64_t frame = begin; frame < StepEnd(steps_ - 1); ++frame) {
    const auto row = rows_.begin() + (std::clamp(frame, first_row, taken_ - 1) - first_row) * dim;
    input_.insert(input_.end(), row, row + dim);
  }
}

NetworkStep AcousticStream::Step(std::span<float> scores) const {
  return {state_.get(), input_, ivectors_ ? ivectors_->ivector() : std::span<const float>(),
          scores};
}

int AcousticStream::StepOutputs() const {
  const int64_t whole = shape_.step_outputs();
  return static_cast<int>(flushed_ ? std::min(whole, TotalOutputs() - (steps_ - 1) * whole)
                                   : whole);
}

}  // namespace parley::speech

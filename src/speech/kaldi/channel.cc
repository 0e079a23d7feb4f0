#include "speech/kaldi/channel.h"

#include <utility>

namespace parley::speech {

bool Channel::BeginNext() {
  if (took_last_) pipeline_.reset();
  std::optional<ChunkQueue::Waiting> next = chunks_.Next();
  if (!next) return false;
  took_last_ = next->chunk.last;
  done_ = std::move(next->done);
  if (failure_.ok()) pipeline_->Begin(std::move(next->chunk), next->peak);
  return true;
}

void Channel::Fail(absl::Status status) {
  failure_.Update(std::move(status));
  pipeline_.reset();
}

StreamPipeline::Need Channel::Advance() {
  using Need = StreamPipeline::Need;
  while (done_ != nullptr || BeginNext()) {
    if (chunks_.cancelled()) Fail(ChunkQueue::Cancelled());
    std::vector<Transcript> results;
    try {
      if (failure_.ok()) {
        if (const Need need = pipeline_->Next(); need != Need::kNothing) return need;
        results = pipeline_->TakeResults();
      }
    } catch (const std::exception& error) {
      Fail(ChunkQueue::Failure(error));
    }
    std::exchange(done_,
                  nullptr)(failure_.ok() ? SpeechStream::Results(std::move(results)) : failure_);
  }
  return Need::kNothing;
}

}  // namespace parley::speech

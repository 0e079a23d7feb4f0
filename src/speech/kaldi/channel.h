#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "speech/kaldi/stream_pipeline.h"
#include "speech/stream/chunk_queue.h"

namespace parley::speech {

// A stream's pipeline and its waiting chunks. It answers each chunk exactly once.
//
// Offer and Cancel are thread-safe. From the Offer that returns true until the Advance that returns
// kNothing, the channel has one driver, which alone may call the rest.
class Channel {
 public:
  Channel(std::unique_ptr<StreamPipeline> pipeline, WorkClass work_class)
      : work_class_(work_class), pipeline_(std::move(pipeline)) {}

  // As ChunkQueue's.
  bool Offer(AudioChunk chunk, SpeechStream::Callback done) {
    yields_ = chunk.yields;
    return chunks_.Offer(std::move(chunk), std::move(done));
  }
  void Cancel() { chunks_.Cancel(); }

  // Answers the chunks that are complete, and tells what the next one needs.
  StreamPipeline::Need Advance();
  // Ends the stream: this chunk and all later ones get the status.
  void Fail(absl::Status status);

  StreamPipeline& pipeline() { return *pipeline_; }
  WorkClass work_class() const { return yields_ ? WorkClass::kFiles : work_class_; }

 private:
  bool BeginNext();

  const WorkClass work_class_;
  std::atomic<bool> yields_ = false;
  ChunkQueue chunks_;

  bool took_last_ = false;
  std::unique_ptr<StreamPipeline> pipeline_;
  SpeechStream::Callback done_;  // of the chunk in the pipeline
  absl::Status failure_;
};

}  // namespace parley::speech

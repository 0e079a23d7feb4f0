#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>

#include "parley/recognizer.h"
#include "speech/stream_pipeline.h"

namespace parley::speech {

// A stream's pipeline and its waiting chunks. It answers each chunk exactly once.
//
// Offer and Cancel are thread-safe. From the Offer that returns true until the Advance that returns
// kNothing, the channel has one driver, which alone may call the rest.
class Channel {
 public:
  Channel(std::unique_ptr<StreamPipeline> pipeline, WorkClass work_class)
      : work_class_(work_class), pipeline_(std::move(pipeline)) {}

  // Queues the chunk, or refuses it through `done`. True if the caller must find it a driver.
  bool Offer(AudioChunk chunk, SpeechStream::Callback done);
  void Cancel() { cancelled_ = true; }

  // Answers the chunks that are complete, and tells what the next one needs.
  StreamPipeline::Need Advance();
  // Ends the stream: this chunk and all later ones get the status.
  void Fail(absl::Status status);
  static absl::Status Failure(const std::exception& error);

  StreamPipeline& pipeline() { return *pipeline_; }
  WorkClass work_class() const { return work_class_; }

 private:
  struct Waiting {
    AudioChunk chunk;
    float peak = 0;
    SpeechStream::Callback done;
  };

  absl::Status Admit(const AudioChunk& chunk) const;
  bool BeginNext();

  const WorkClass work_class_;
  std::atomic<bool> cancelled_ = false;

  std::mutex mutex_;  // guards these four
  std::deque<Waiting> waiting_;
  size_t waiting_samples_ = 0;
  bool ended_ = false;
  bool driven_ = false;

  std::unique_ptr<StreamPipeline> pipeline_;
  SpeechStream::Callback done_;  // of the chunk in the pipeline
  absl::Status failure_;
};

}  // namespace parley::speech

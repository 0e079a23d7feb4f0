#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>

#include "parley/recognizer.h"

namespace parley::speech {

// The checked chunks that wait in one stream. Thread-safe. From the Offer that returns true until
// the Next that returns nothing, the stream has one driver.
class ChunkQueue {
 public:
  struct Waiting {
    AudioChunk chunk;
    float peak = 0;  // the largest magnitude of a sample
    SpeechStream::Callback done;
  };

  // What the chunks of a stream that has ended early are answered with.
  static absl::Status Cancelled();
  static absl::Status Failure(const std::exception& error);

  // Queues the chunk, or refuses it through `done`. True if the caller must find it a driver.
  bool Offer(AudioChunk chunk, SpeechStream::Callback done);
  std::optional<Waiting> Next();

  void Cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

 private:
  absl::Status Admit(const AudioChunk& chunk) const;

  std::atomic<bool> cancelled_ = false;

  std::mutex mutex_;  // guards the rest
  std::deque<Waiting> waiting_;
  size_t waiting_samples_ = 0;
  bool ended_ = false;
  bool driven_ = false;
};

// Adds a warning to a final result if the stream's peak so far suggests samples on another scale.
void WarnOfScale(float peak, Transcript& result);

}  // namespace parley::speech

#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "speech/stream/audio_feed.h"
#include "speech/stream/vad_queue.h"

namespace parley::speech {

// Takes one stream's audio through the voice detector, a slice at a time. For the stream's owner.
class VadFeed {
 public:
  // Gets samples within ±1, and the probability of speech in each of their frames.
  using Visitor = absl::FunctionRef<void(std::span<const float>, std::span<const float>)>;

  explicit VadFeed(std::shared_ptr<VadQueue> queue) : queue_(std::move(queue)) {}

  // Reads the next slice. `wake` keeps this object alive, and is called once it is done.
  void Detect(AudioFeed& feed, WorkClass work_class, Executor::Task wake);
  // From Detect until Take.
  bool busy() const { return busy_; }
  bool done() const { return done_; }
  absl::Status Take(Visitor visit);

 private:
  const std::shared_ptr<VadQueue> queue_;
  bool busy_ = false;
  bool flushed_ = false;
  size_t detected_ = 0;  // of samples_

  // The detector has these four from Detect until it sets `done_`.
  std::vector<float> samples_;
  VadState state_;
  std::vector<float> probabilities_;
  absl::Status status_;
  std::atomic<bool> done_ = false;
};

}  // namespace parley::speech

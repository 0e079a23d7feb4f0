#pragma once

#include <memory>
#include <span>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "speech/stream/batch_queue.h"
#include "speech/vad/silero.h"

namespace parley::speech {

// DetectSpeech, or a test's stand-in.
using SpeechDetector = void (*)(std::span<const VadInput> batch);

struct VadRequest : VadInput {
  WorkClass work_class = WorkClass::kFiles;
  // Called once, on a worker. What the input points to must last until then.
  absl::AnyInvocable<void(absl::Status) &&> done;
};

// Runs the voice detector on batches of the streams that wait for it.
class VadQueue final : public BatchQueue<VadRequest>,
                       public std::enable_shared_from_this<VadQueue> {
 public:
  // A batch of this size takes a few milliseconds.
  static constexpr size_t kMaxSamples = size_t{256} * kFrameSamples;

  VadQueue(Executor& executor, SpeechDetector detect) : BatchQueue(executor), detect_(detect) {}

 private:
  void Launch(WorkClass work_class) override;

  const SpeechDetector detect_;
};

}  // namespace parley::speech
